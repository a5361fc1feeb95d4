import numpy as np

from triton_mutate.seeds import (
    BROADCAST,
    DENSE,
    EPSILON,
    FAR,
    TRANSPOSED,
    Arguments,
    Case,
    Expected,
    Layout,
    Normal,
    Spec,
    Tensor,
    Values,
    case_builder,
)
from triton_mutate.seeds.families import (
    FAR_ROWS,
    LAYOUTS,
    ROW_RULES,
    by_row,
    row_cases,
    row_domain,
    row_limits,
    row_sweep,
)


@case_builder
def case(
    rows: int,
    columns: int,
    dtype: str = "float32",
    layout: Layout = DENSE,
    up: Layout = DENSE,
    values: Values = Normal(),
) -> Arguments:
    return {"gate": Tensor((rows, columns), dtype, layout, values), "up": Tensor((rows, columns), dtype, up)}


def cases(tile: int) -> list[Case]:
    return [*row_cases(case, tile), case(9, 37, up=TRANSPOSED), case(4, 37, layout=FAR), case(4, 37, up=FAR)]


def reference(gate: np.ndarray, up: np.ndarray) -> Expected:
    out = gate / (1 + np.exp(-gate)) * up
    # A sigmoid made from tanh is off by an epsilon of 1, however small it is itself, until it is exactly zero.
    return Expected(out, np.where(gate > -40, EPSILON * (8 * abs(out) + 2 * abs(gate * up)), 2 * abs(out)))


SPEC = Spec(
    launcher="launch_swiglu",
    family="elementwise",
    contract=f"""Apply the SwiGLU gate to two matrices.

`launch_swiglu(gate, up)` returns `gate * sigmoid(gate) * up` in a new tensor, as accurate as computing in fp32.
They have one shape and dtype. Each is {ROW_RULES}. {FAR_ROWS}""",
    reference=reference,
    cases=cases,
    timing=[case(4096, 11008, dtype="bfloat16"), case(2048, 14336, dtype="float16"), case(4096, 4096)],
    limits=[*row_limits(case, far=True), case(2**17 + 1, 2**15, layout=BROADCAST, up=BROADCAST)],
    sweep=row_sweep(case),
    domain=row_domain(case, far=["gate", "up"], magnitude=1e30, up=(*LAYOUTS, FAR)),
    partial_reference=by_row(reference, sliced=(0, 1)),
    torch_equivalent=lambda torch, gate, up: torch.nn.functional.silu(gate) * up,
)
