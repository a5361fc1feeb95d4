from dataclasses import replace

import numpy as np

from triton_mutate.seeds import DENSE, Arguments, Case, Expected, Integers, Layout, Normal, Spec, Values, case_builder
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
)

MOST = 32
TIES = Integers(-3, 0)


@case_builder
def case(
    rows: int, columns: int, k: int = 3, dtype: str = "float32", layout: Layout = DENSE, values: Values = Normal()
) -> Arguments:
    return {**matrix(rows, columns, dtype=dtype, layout=layout, values=values).arguments, "k": min(k, columns)}


def falling(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """All the largest elements are neighbours, so no tile may keep fewer than k."""
    return -np.sort(rng.standard_normal(shape))


def cases(tile: int) -> list[Case]:
    several_tiles = min(3 * tile + 7, MAX_COLUMNS)
    return [
        *row_cases(case, tile, ANY_MAGNITUDE),
        case(9, 37, k=8, values=TIES),
        case(5, 21, k=21),
        case(2, several_tiles, k=MOST, values=falling),
        case(2, several_tiles, k=7, dtype="bfloat16", values=Integers(-1000, 0)),
        case(2, several_tiles, k=5, values=TIES),
    ]


def reference(x: np.ndarray, k: int) -> tuple[Expected, ...]:
    columns = np.argsort(-x, axis=1, kind="stable")[:, :k]
    return Expected(np.take_along_axis(x, columns, 1), slack=0), Expected(columns, dtype="int64")


SPEC = Spec(
    launcher="launch_topk",
    family="reduction",
    contract=f"""Find the k largest elements in each row of a matrix.

`launch_topk(x, k)` returns `(values, indices)`, both new and (rows, k): each row's largest elements, from the largest
down, in `x`'s dtype, and their columns as int64. Of equal elements, the one in the lower column comes first; 0 and -0
are equal. `k` is from 1 to {MOST}, and at most the number of columns.
`x` is {ROW_RULES}. Offsets stay below 2^31.""",
    reference=reference,
    cases=cases,
    timing=[case(65536, 256, k=8), case(65536, 128, k=4, dtype="bfloat16"), case(1024, 32000, k=20, dtype="bfloat16")],
    limits=row_limits(case),
    sweep=row_sweep(case),
    domain=row_domain(case, magnitude=ANY_MAGNITUDE, values=(*VALUES, TIES), k=range(1, MOST + 1)),
    partial_reference=replace(by_row(reference), shape=lambda x, k: (x.shape[0], k)),
    torch_equivalent=lambda torch, x, k: x.topk(k),
)
