from triton_mutate.seeds import TRANSPOSED, Case, Host, Spec
from triton_mutate.seeds.families import (
    HALVES,
    MATMUL_RULES,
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


def cases(tile: int) -> list[Case]:
    return [*matmul_cases(matrix_pair, tile), matrix_pair(17, 9, 8203), *bfloat16_products(matrix_pair)]


SPEC = Spec(
    launcher="launch_matmul_split_k",
    family="matmul",
    contract=f"""Multiply two half-precision matrices, quickly when K is much longer than M and N.

`launch_matmul_split_k(a, b)` returns `a @ b` in a new matrix of their dtype, as accurate as accumulating in fp32.
Both are finite fp16 or both finite bf16. {MATMUL_RULES}""",
    reference=matrix_product,
    cases=cases,
    timing=[
        matrix_pair(*sizes, dtype="bfloat16", b=TRANSPOSED)
        for sizes in [(64, 256, 65536), (128, 128, 131072), (16, 4096, 16384)]
    ],
    limits=matmul_limits(matrix_pair),
    sweep=matmul_sweep(matrix_pair),
    host=Host.COPY | Host.SUM,
    gemm=gemm_of(matrix_pair, "float16", "bfloat16"),
    domain=matmul_domain(matrix_pair, dtype=HALVES),
    partial_reference=by_entry(matrix_product),
    sharp={"sparse": True},
    torch_equivalent=lambda torch, a, b: a @ b,
)
