from triton_mutate.seeds import Case, Expected, Integers, Spec
from triton_mutate.seeds.families import MAX_COLUMNS, ROW_RULES, matrix, row_cases, row_limits, row_sweep, row_timing


def cases(tile: int) -> list[Case]:
    ties = Integers(-3, 0)
    return [
        *row_cases(matrix, tile),
        matrix(9, 37, values=ties),
        matrix(9, min(3 * tile + 7, MAX_COLUMNS), values=ties),
    ]


SPEC = Spec(
    launcher="launch_argmax",
    family="reduction",
    contract=f"""Find the largest element in each row of a matrix.

`launch_argmax(x)` returns an int64 vector with the column of each row's largest element: the first, if several tie.
`x` is {ROW_RULES}. Offsets stay below 2^31.""",
    reference=lambda x: Expected(x.argmax(1), dtype="int64"),
    cases=cases,
    timing=row_timing(matrix),
    limits=row_limits(matrix),
    sweep=row_sweep(matrix),
    torch_equivalent=lambda torch, x: x.argmax(1),
)
