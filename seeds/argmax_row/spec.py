import numpy as np

from triton_mutate.seeds import (
    Case,
    Expected,
    Integers,
    Spec,
)
from triton_mutate.seeds.families import (
    ANY_MAGNITUDE,
    MAX_COLUMNS,
    ROW_RULES,
    VALUES,
    by_row,
    matrix,
    row_cases,
    row_domain,
    row_limits,
    row_sweep,
    row_timing,
)

TIES = Integers(-3, 0)


def cases(tile: int) -> list[Case]:
    return [
        *row_cases(matrix, tile, ANY_MAGNITUDE),
        matrix(9, 37, values=TIES),
        matrix(9, min(3 * tile + 7, MAX_COLUMNS), values=TIES),
    ]


def reference(x: np.ndarray) -> Expected:
    return Expected(x.argmax(1), dtype="int64")


SPEC = Spec(
    launcher="launch_argmax",
    family="reduction",
    contract=f"""Find the largest element in each row of a matrix.

`launch_argmax(x)` returns an int64 vector with the column of each row's largest element: the first, if several tie.
`x` is {ROW_RULES}. Offsets stay below 2^31.""",
    reference=reference,
    cases=cases,
    timing=row_timing(matrix),
    limits=row_limits(matrix),
    sweep=row_sweep(matrix),
    domain=row_domain(matrix, magnitude=ANY_MAGNITUDE, values=(*VALUES, TIES)),
    partial_reference=by_row(reference, reduces=True),
    torch_equivalent=lambda torch, x: x.argmax(1),
)
