from triton_mutate.seeds import DENSE, Arguments, Case, Layout, Normal, Spec, Values, case_builder
from triton_mutate.seeds.families import (
    HALVES,
    SWEEP,
    by_entry,
    matmul_domain,
    matmul_limits,
    matrix_pair,
    matrix_product,
)

ALIGNED = (DENSE, Layout(pad=8, offset=16), Layout(pad=24), Layout(offset=8))


@case_builder
def case(
    m: int,
    n: int,
    k: int,
    dtype: str = "float16",
    a: Layout = DENSE,
    b: Layout = DENSE,
    values: Values = Normal(),
    sparse: bool = False,
) -> Arguments:
    """N and K are rounded up to multiples of 8."""
    return matrix_pair(m, n + -n % 8, k + -k % 8, dtype=dtype, a=a, b=b, values=values, sparse=sparse).arguments


def cases(tile: int) -> list[Case]:
    tile = min(tile, 256)
    return [
        case(19, 40, 24),
        case(48, 80, 112),
        case(1, 8, 8),
        case(37, 24, 2 * tile + 8, a=Layout(pad=8, offset=16), b=Layout(pad=24)),
        case(tile + 5, 2 * tile + 8, 24),
        case(tile, tile, tile),
        case(9 * tile + 3, tile + 8, 8),
        case(24, 40, 2056),
        case(33, 24, 304, dtype="bfloat16"),
        case(33, 24, 48, dtype="bfloat16", values=Normal(-1e5, 1e5)),
    ]


def gemm(m: int, n: int, k: int, dtype: str, a: Layout, b: Layout) -> Case | None:
    is_covered = dtype in ("float16", "bfloat16") and a == b == DENSE and n % 8 == k % 8 == 0
    return case(m, n, k, dtype=dtype) if is_covered else None


SPEC = Spec(
    launcher="launch_matmul_tma",
    family="matmul",
    contract="""Multiply two half-precision matrices whose layout suits tensor descriptors.

`launch_matmul_tma(a, b)` returns `a @ b` in a new matrix of their dtype, as accurate as accumulating in fp32.
`a` is (M, K) and `b` is (K, N), both finite fp16 or both finite bf16. M is at least 1; N and K are multiples of 8.
Each row is contiguous and starts at a multiple of 16 bytes, perhaps after a gap. Offsets stay below 2^31.""",
    reference=matrix_product,
    cases=cases,
    timing=[case(*sizes, dtype="bfloat16") for sizes in [(4096, 4096, 4096), (512, 12288, 4096), (2048, 2048, 2048)]],
    limits=matmul_limits(case),
    sweep=[case(256, 1024, 16 * k) for k in SWEEP],
    gemm=gemm,
    domain=matmul_domain(case, dtype=HALVES, a=ALIGNED, b=ALIGNED),
    partial_reference=by_entry(matrix_product),
    sharp={"sparse": True},
    torch_equivalent=lambda torch, a, b: a @ b,
)
