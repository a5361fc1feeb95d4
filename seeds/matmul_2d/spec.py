from triton_mutate.seeds import TRANSPOSED, Spec
from triton_mutate.seeds.families import (
    HALVES,
    MATMUL_RULES,
    MODEL_GEMMS,
    bfloat16_products,
    by_entry,
    gemm_of,
    matmul_cases,
    matmul_domain,
    matmul_limits,
    matmul_sweep,
    matrix_pair,
    matrix_product,
)

SPEC = Spec(
    launcher="launch_matmul",
    family="matmul",
    contract=f"""Multiply two half-precision matrices.

`launch_matmul(a, b)` returns `a @ b` in a new matrix of their dtype, as accurate as accumulating in fp32.
Both are finite fp16 or both finite bf16. {MATMUL_RULES}""",
    reference=matrix_product,
    cases=lambda tile: [*matmul_cases(matrix_pair, tile), *bfloat16_products(matrix_pair)],
    timing=[matrix_pair(*sizes, dtype="bfloat16", b=TRANSPOSED) for sizes in MODEL_GEMMS],
    limits=matmul_limits(matrix_pair),
    sweep=matmul_sweep(matrix_pair),
    gemm=gemm_of(matrix_pair, "float16", "bfloat16"),
    domain=matmul_domain(matrix_pair, dtype=HALVES),
    partial_reference=by_entry(matrix_product),
    sharp={"sparse": True},
    torch_equivalent=lambda torch, a, b: a @ b,
)
