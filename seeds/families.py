"""Cases that several ops share, since they take the same kind of arguments."""

from collections.abc import Callable, Sequence

import numpy as np

from triton_mutate.seeds.inputs import (
    BROADCAST,
    DENSE,
    SLICED,
    STEPPED,
    TRANSPOSED,
    Arguments,
    Case,
    Layout,
    Normal,
    Tensor,
    Values,
    case_builder,
)
from triton_mutate.seeds.spec import Expected, summation_slack

MAX_COLUMNS = 32768
VECTOR_RULES = "1-D, of any length from 1 and any stride, with offsets below 2^31; finite fp32, fp16 or bf16"
ROW_RULES = (
    f"2-D, with any number of rows from 1, 1 to {MAX_COLUMNS:,} columns and any strides; finite fp32, fp16 or bf16"
)


class Vectors:
    """Cases for an elementwise op whose arguments, called `names`, are vectors of one length."""

    def __init__(self, *names: str) -> None:
        def build(
            n: int, dtype: str = "float32", layouts: Sequence[Layout] = (DENSE, DENSE), values: Values = Normal()
        ) -> Arguments:
            return {name: Tensor((n,), dtype, layout, values) for name, layout in zip(names, layouts, strict=False)}

        self.case = case = case_builder(build)
        self.timing = [case(2**22), case(2**24, dtype="float16"), case(2**25, dtype="bfloat16"), case(2**25)]
        self.limits = [case(2**30 + 77)]

    def cases(self, tile: int) -> list[Case]:
        case = self.case
        return [
            case(37),
            case(1),
            case(3 * tile + 5),
            case(tile + 48, dtype="float16"),
            case(2 * tile, dtype="bfloat16"),
            case(tile + 1, layouts=(STEPPED, Layout(step=3, offset=1))),
            case(2 * tile - 1, dtype="float16", layouts=(SLICED, STEPPED)),
            case(131, layouts=(BROADCAST, SLICED)),
            case(131, layouts=(SLICED, BROADCAST)),
            case(517, values=Normal(-300, 50)),
            case(517, values=Normal(0, 1e-6)),
            case(517, dtype="float16", values=Normal(0, 30)),
            case(517, dtype="bfloat16", values=Normal(0, 1e6)),
            case(517, values=Normal(0, 1e15)),
            case(max(9 * tile, 70_000) + 3, dtype="bfloat16"),
        ]


def row_cases(case: Callable[..., Case], tile: int) -> list[Case]:
    """Cases for an op along the rows of a matrix. `case` takes rows, columns, `dtype`, `layout` and `values`."""
    several_tiles = min(2 * tile + 7, MAX_COLUMNS - 5)
    return [
        case(7, 37),
        case(1, 1),
        case(1, 50),
        case(19, 1),
        case(67, 48, dtype="float16"),
        case(33, 781, dtype="float16"),
        case(16, 256, dtype="bfloat16"),
        case(21, 45, layout=TRANSPOSED),
        case(5, 33, layout=SLICED),
        case(6, 61, layout=STEPPED),
        case(4, 40, layout=BROADCAST),
        case(9, 37, values=Normal(-300, 3)),
        case(9, 37, values=Normal(0, 80)),
        case(9, 37, values=Normal(0, 1e-3)),
        case(9, 200, dtype="bfloat16", values=Normal(-1e6, 1e5)),
        case(min(2 * tile, 1024) + 3, 35),
        case(3, several_tiles, layout=STEPPED),
        case(3, several_tiles, values=Normal(-300, 40)),
        case(4, MAX_COLUMNS - 3, dtype="float16", values=Normal(0.5, 1)),
        case(2, MAX_COLUMNS, dtype="bfloat16", values=Normal(0.5, 1)),
        case(2, MAX_COLUMNS),
    ]


def row_timing(case: Callable[..., Case]) -> list[Case]:
    return [
        case(16384, 1024, dtype="float16"),
        case(8192, 4096, dtype="bfloat16"),
        case(4096, 4096),
        case(1024, MAX_COLUMNS, dtype="bfloat16"),
    ]


def row_limits(case: Callable[..., Case]) -> list[Case]:
    return [case(2**20 + 3, 37), case(2**15 + 1, MAX_COLUMNS)]


@case_builder
def matrix(
    rows: int, columns: int, dtype: str = "float32", layout: Layout = DENSE, values: Values = Normal()
) -> Arguments:
    return {"x": Tensor((rows, columns), dtype, layout, values)}


# (M, N, K) of the distinct GEMMs of whisper-v3, deepseek-r1-7b and qwen3-8b in nod-ai/kernel-benchmark's workloads.
MODEL_GEMMS = [
    (256, 256, 64),
    (256, 1280, 1280),
    (256, 1280, 5120),
    (256, 5120, 1280),
    (512, 512, 3584),
    (512, 1024, 4096),
    (512, 3584, 3584),
    (512, 3584, 18944),
    (512, 4096, 4096),
    (512, 4096, 12288),
    (512, 12288, 4096),
    (512, 18944, 3584),
]


@case_builder
def matrix_pair(
    m: int, n: int, k: int, dtype: str = "float16", a: Layout = DENSE, b: Layout = DENSE, values: Values = Normal()
) -> Arguments:
    return {"a": Tensor((m, k), dtype, a, values), "b": Tensor((k, n), dtype, b, values)}


def matrix_product(a: np.ndarray, b: np.ndarray) -> Expected:
    return Expected(a @ b, summation_slack(abs(a) @ abs(b), a.shape[1]))


def matmul_cases(case: Callable[..., Case], tile: int) -> list[Case]:
    """Cases for a matrix product. `case` takes M, N, K and the layouts `a` and `b`."""
    depth, tile = min(tile, 4096), min(tile, 256)  # a longer side than any accumulator's can only run along K
    return [
        case(19, 37, 27),
        case(48, 80, 112, b=TRANSPOSED),
        case(1, 1, 1),
        case(1, 21, 9),
        case(23, 1, 18),
        case(37, 19, depth + 13, a=TRANSPOSED, b=SLICED),
        case(21, 35, depth + 7, a=STEPPED, b=Layout(order=(-1, -2), step=3, pad=1)),
        case(18, 20, 22, a=BROADCAST, b=BROADCAST),
        case(tile + 5, 2 * tile + 9, 21, a=SLICED),
        case(tile, tile, tile, b=TRANSPOSED),
        case(9 * tile + 3, tile + 1, 5),
        case(24, 40, 2051),
    ]


def matmul_limits(case: Callable[..., Case]) -> list[Case]:
    return [case(2**18, 4096, 64), case(4096, 2**18, 64), case(32, 32, 2**18)]
