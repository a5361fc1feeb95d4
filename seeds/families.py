"""Cases that several ops share, since they take the same kind of arguments."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from triton_mutate.search.cases import (
    BROADCAST,
    COLUMN,
    DENSE,
    FAR,
    PADDED,
    REPEATED,
    SHIFTED,
    SLICED,
    STEPPED,
    TRANSPOSED,
    TRANSPOSED_SLICE,
    WINDOWS,
    Arguments,
    Case,
    Layout,
    Tensor,
    case_builder,
)
from triton_mutate.search.domain import MAX_OFFSET, Domain
from triton_mutate.search.values import Magnitudes, Normal, Sparse, Values
from triton_mutate.seeds.spec import Expected, PartialReference, summation_slack

MAX_COLUMNS = 32768
SWEEP = (1, 7, 16, 33, 48, 100, 128, 250, 384, 511, 640, 777)  # such as the tokens in one batch after another
VECTOR_RULES = "1-D, of any length from 1 and any stride, with offsets below 2^31; finite fp32, fp16 or bf16"
ROW_RULES = (
    f"2-D, with any number of rows from 1, 1 to {MAX_COLUMNS:,} columns and any strides; finite fp32, fp16 or bf16"
)
FAR_ROWS = "The offsets of rows may pass 2^31."
MATMUL_RULES = "`a` is (M, K) and `b` is (K, N), with sizes from 1, any strides and offsets below 2^31."

FLOATS = ("float32", "float16", "bfloat16")
HALVES = ("float16", "bfloat16")
VECTOR_LAYOUTS = (DENSE, STEPPED, Layout(step=3, offset=1), SHIFTED, BROADCAST, COLUMN)
LAYOUTS = (DENSE, STEPPED, TRANSPOSED, SLICED, SHIFTED, PADDED, BROADCAST, REPEATED, TRANSPOSED_SLICE, WINDOWS)
ANY_MAGNITUDE = float(np.finfo(np.float32).max)
EPSILONS = (1e-5, 0.1, 1e-12, 1e-30, 100.0)
VALUES = (Normal(), Normal(0, 5), Normal(3, 1), Normal(-3, 1), Normal(0, 0.01), Magnitudes(1e-4, 1e4))


def by_element(reference: Callable[..., Expected]) -> PartialReference:
    """For an op whose vectors' elements do not depend on each other."""
    return PartialReference(lambda x, *others: x.shape, lambda index, *vectors: reference(*(x[index] for x in vectors)))


def by_row(reference: Callable[..., Any], sliced: Collection[int] = (0,), reduces: bool = False) -> PartialReference:
    """For an op whose rows do not depend on each other. `sliced` are the arguments that have one entry for each."""

    def line(index: tuple[Any, ...], *arguments: Any) -> Expected:
        rows = np.atleast_1d(index[0])
        parts = (
            argument[rows if number in sliced else slice(None)] if hasattr(argument, "shape") else argument
            for number, argument in enumerate(arguments)
        )
        expected = reference(*parts)
        return expected if reduces else (expected[0] if isinstance(expected, tuple) else expected)[0, index[1]]

    return PartialReference(lambda x, *others: x.shape[: 1 if reduces else 2], line)


class Vectors:
    """Cases for an elementwise op whose arguments, called `names`, are vectors of one length."""

    def __init__(self, *names: str, magnitude: float = ANY_MAGNITUDE) -> None:
        def build(
            n: int, dtype: str = "float32", first: Layout = DENSE, second: Layout = DENSE, values: Values = Normal()
        ) -> Arguments:
            pairs = zip(names, (first, second), strict=False)
            return {name: Tensor((n,), dtype, layout, values) for name, layout in pairs}

        self.case = case = case_builder(build)
        layouts = dict.fromkeys(("first", "second")[: len(names)], VECTOR_LAYOUTS)
        self.domain = Domain(case, [MAX_OFFSET], {"dtype": FLOATS, **layouts, "values": VALUES}, magnitude=magnitude)
        self.timing = [case(2**22), case(2**24, dtype="float16"), case(2**25, dtype="bfloat16"), case(2**25)]
        self.limits = [case(2**30 + 77)]
        self.sweep = [case(n) for n in SWEEP]

    def cases(self, tile: int) -> list[Case]:
        case = self.case
        return [
            case(37),
            case(1),
            case(3 * tile + 5),
            case(tile + 48, dtype="float16"),
            case(2 * tile, dtype="bfloat16"),
            case(tile + 1, first=STEPPED, second=Layout(step=3, offset=1)),
            case(2 * tile - 1, dtype="float16", first=SLICED, second=STEPPED),
            case(131, first=BROADCAST, second=SLICED),
            case(131, first=SLICED, second=BROADCAST),
            case(517, values=Normal(-300, 50)),
            case(517, values=Normal(0, 1e-6)),
            case(517, dtype="float16", values=Normal(0, 30)),
            case(517, dtype="bfloat16", values=Normal(0, 1e6)),
            case(517, values=Normal(0, 1e15)),
            case(4099, values=Magnitudes(1 / self.domain.magnitude, self.domain.magnitude)),
            case(2051, dtype="float16", values=Magnitudes(1e-5, 6e4)),
            case(max(9 * tile, 70_000) + 3, dtype="bfloat16"),
        ]


def rising(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.standard_normal(shape) / 8 + 8 * (np.arange(shape[-1]) == shape[-1] - 1) + np.linspace(-4, 4, shape[-1])


def row_domain(
    case: Callable[..., Case],
    columns: int = MAX_COLUMNS,
    far: Sequence[str] = (),
    magnitude: float = 1e16,  # the sum of the squares of a row of these is finite
    **options: Sequence[Any],
) -> Domain:
    layouts = (*LAYOUTS, FAR) if far else LAYOUTS
    every = {"dtype": FLOATS, "layout": layouts, "values": (*VALUES, Normal(-300, 3)), **options}
    return Domain(case, [MAX_OFFSET, columns], every, far, magnitude)


def row_cases(case: Callable[..., Case], tile: int, magnitude: float = 1e8) -> list[Case]:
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
        case(9, 48, dtype="float16", values=Normal(0, 200)),
        case(9, 200, dtype="bfloat16", values=Normal(-1e6, 1e5)),
        case(min(2 * tile, 1024) + 3, 35),
        case(131, 37, values=Magnitudes(1e-6, magnitude, by_row=True)),
        case(9, 37, values=Normal(-magnitude / 2, magnitude / 16)),
        case(3, min(tile + 1, MAX_COLUMNS), values=rising),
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


def row_sweep(case: Callable[..., Case]) -> list[Case]:
    return [case(n, 512 + n) for n in SWEEP]


def row_limits(case: Callable[..., Case], far: bool = False) -> list[Case]:
    """With `far`, the second has more than 2^31 elements."""
    return [case(2**20 + 3, 37), case(2 ** (17 if far else 15) + 1, MAX_COLUMNS)]


def plane_cases(case: Callable[..., Case], tile: int) -> list[Case]:
    """Cases for an op over 2-D tiles. `case` takes two sides, `dtype`, `layout` and `values`."""
    tile = min(tile, 256)
    return [
        case(7, 37),
        case(1, 1),
        case(1, 50),
        case(19, 1),
        case(tile + 3, 2 * tile + 5),
        case(3 * tile + 1, tile - 1, dtype="float16"),
        case(48, 80, dtype="float16"),
        case(tile, tile, dtype="bfloat16"),
        case(21, 45, layout=TRANSPOSED),
        case(5, 33, layout=SLICED),
        case(6, 61, layout=STEPPED),
        case(4, 40, layout=BROADCAST),
        case(9, 37, dtype="bfloat16", values=Normal(0, 1e6)),
    ]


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
    m: int,
    n: int,
    k: int,
    dtype: str = "float16",
    a: Layout = DENSE,
    b: Layout = DENSE,
    values: Values = Normal(),
    sparse: bool = False,
) -> Arguments:
    """With `sparse`, each entry of the product has about two terms."""
    return {"a": Tensor((m, k), dtype, a, Sparse() if sparse else values), "b": Tensor((k, n), dtype, b, values)}


def terms_in_a_row(x: np.ndarray) -> int:
    """How long a sum along a row is, for its slack. Adding a zero rounds nothing."""
    return max(int(np.count_nonzero(x, 1).max()), min(x.shape[1], 64))


def matrix_product(a: np.ndarray, b: np.ndarray) -> Expected:
    return Expected(a @ b, summation_slack(abs(a) @ abs(b), terms_in_a_row(a)))


def by_entry(reference: Callable[..., Expected]) -> PartialReference:
    return PartialReference(
        lambda a, b: (a.shape[0], b.shape[1]), lambda index, a, b: reference(a[[index[0]]], b[:, index[1]])[0]
    )


def matmul_domain(case: Callable[..., Case], depth: int = MAX_OFFSET, **options: Sequence[Any]) -> Domain:
    return Domain(
        case,
        [MAX_OFFSET, MAX_OFFSET, depth],
        {"a": LAYOUTS, "b": LAYOUTS, "values": VALUES[:5], **options},
        magnitude=1e30,
        stretch=[2**18, 2**18, min(depth, 2**18)],
        allows=lambda m, n, k: m * n < MAX_OFFSET,
        extra_work=lambda m, n, k: m * n + m * n * k // 64,
    )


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


def gemm_of(case: Callable[..., Case], *dtypes: str) -> Callable[..., Case | None]:
    return lambda m, n, k, dtype, a, b: case(m, n, k, dtype=dtype, a=a, b=b) if dtype in dtypes else None


def bfloat16_products(case: Callable[..., Case]) -> list[Case]:
    return [
        case(33, 18, 300, dtype="bfloat16", b=TRANSPOSED),
        case(33, 18, 45, dtype="bfloat16", b=TRANSPOSED, values=Normal(-1e5, 1e5)),
    ]


def matmul_sweep(case: Callable[..., Case]) -> list[Case]:
    return [case(m, 1024, 512) for m in SWEEP]


def matmul_limits(case: Callable[..., Case]) -> list[Case]:
    return [case(2**18, 4096, 64), case(4096, 2**18, 64), case(32, 32, 2**18)]
