from functools import partial

from triton_mutate.seeds import (
    Normal,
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
    matrix_product,
)

case = partial(matrix_pair, dtype="float32")

SPEC = Spec(
    launcher="launch_matmul_fp32",
    family="matmul",
    contract=f"""Multiply two fp32 matrices in full precision.

`launch_matmul_fp32(a, b)` returns `a @ b` in a new fp32 matrix, as accurate as IEEE fp32 arithmetic; tf32 is not.
Both are finite fp32. {MATMUL_RULES}""",
    reference=matrix_product,
    cases=lambda tile: [*matmul_cases(case, tile), case(33, 18, 45, values=Normal(-1e5, 1e5))],
    timing=[case(2048, 2048, 2048), case(512, 4096, 4096), case(4096, 4096, 1024)],
    limits=matmul_limits(case),
    sweep=matmul_sweep(case),
    gemm=gemm_of(case, "float32"),
    domain=matmul_domain(case),
    partial_reference=by_entry(matrix_product),
    sharp={"sparse": True},
    torch_equivalent=lambda torch, a, b: a @ b,
)
