from functools import partial

from triton_mutate.seeds import (
    Domain,
    Expected,
    Host,
    Magnitudes,
    PartialReference,
    Spec,
)
from triton_mutate.seeds.families import (
    ANY_MAGNITUDE,
    FLOATS,
    LAYOUTS,
    VALUES,
    matrix,
    plane_cases,
    row_sweep,
)

SPEC = Spec(
    launcher="launch_transpose",
    family="tiles",
    contract="""Transpose a matrix.

`launch_transpose(x)` returns `x.T` as a new, contiguous tensor of the same dtype.
`x` is 2-D, with sides from 1 to 2^18, any strides and offsets below 2^31; finite fp32, fp16 or bf16.""",
    reference=lambda x: Expected(x.T, slack=0, contiguous=True),
    cases=partial(plane_cases, matrix),
    timing=[matrix(4096, 4096), matrix(8192, 2048, dtype="float16"), matrix(1024, 32768, dtype="bfloat16")],
    limits=[matrix(2**18, 4096), matrix(4096, 2**18)],
    sweep=row_sweep(matrix),
    host=Host.NOTHING,
    domain=Domain(
        matrix,
        [2**18, 2**18],
        {"dtype": FLOATS, "layout": LAYOUTS, "values": (*VALUES, Magnitudes(1e-35, ANY_MAGNITUDE))},
        magnitude=ANY_MAGNITUDE,
    ),
    partial_reference=PartialReference(lambda x: x.shape[::-1], lambda index, x: Expected(x[index[::-1]])),
    torch_equivalent=lambda torch, x: x.T.contiguous(),
)
