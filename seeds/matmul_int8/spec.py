from functools import partial

import numpy as np

from triton_mutate.seeds import (
    TRANSPOSED,
    Expected,
    Integers,
    Spec,
)
from triton_mutate.seeds.families import (
    MATMUL_RULES,
    by_entry,
    gemm_of,
    matmul_cases,
    matmul_domain,
    matmul_limits,
    matmul_sweep,
    matrix_pair,
)

case = partial(matrix_pair, dtype="int8", values=Integers(-128, 128))


def reference(a: np.ndarray, b: np.ndarray) -> Expected:
    return Expected((a.astype(np.float64) @ b).astype(np.int32), dtype="int32")


SPEC = Spec(
    launcher="launch_matmul_int8",
    family="matmul",
    contract=f"""Multiply two int8 matrices exactly.

`launch_matmul_int8(a, b)` returns `a @ b` in a new int32 matrix. K is at most 2^16, so no sum overflows.
{MATMUL_RULES}""",
    reference=reference,
    # The last case has sums past 2^24, which fp32 cannot hold.
    cases=lambda tile: [*matmul_cases(case, tile), case(17, 9, 2051, values=Integers(100, 128))],
    timing=[case(*sizes, b=TRANSPOSED) for sizes in [(512, 4096, 4096), (512, 12288, 4096), (4096, 4096, 4096)]],
    limits=[*matmul_limits(case)[:2], case(32, 32, 2**16)],
    sweep=matmul_sweep(case),
    gemm=gemm_of(case, "int8"),
    domain=matmul_domain(case, 2**16, values=(Integers(-128, 128), Integers(100, 128), Integers(-128, -100))),
    partial_reference=by_entry(reference),
    torch_equivalent=lambda torch, a, b: torch._int_mm(a, b),
)
