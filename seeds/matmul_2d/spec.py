from triton_mutate.seeds import TRANSPOSED, Case, Normal, Spec
from triton_mutate.seeds.families import MODEL_GEMMS, matmul_cases, matmul_limits, matrix_pair, matrix_product


def cases(tile: int) -> list[Case]:
    return [
        *matmul_cases(matrix_pair, tile),
        matrix_pair(33, 18, 300, dtype="bfloat16", b=TRANSPOSED),
        matrix_pair(33, 18, 45, dtype="bfloat16", b=TRANSPOSED, values=Normal(-1e5, 1e5)),
    ]


SPEC = Spec(
    launcher="launch_matmul",
    contract="""Multiply two half-precision matrices.

`launch_matmul(a, b)` returns `a @ b` in a new matrix of their dtype, as accurate as accumulating in fp32.
`a` is (M, K) and `b` is (K, N), both finite fp16 or both finite bf16. Every size is at least 1.
Each has any strides, with offsets below 2^31.""",
    reference=matrix_product,
    cases=cases,
    timing=[matrix_pair(*sizes, dtype="bfloat16", b=TRANSPOSED) for sizes in MODEL_GEMMS],
    limits=matmul_limits(matrix_pair),
    torch_equivalent=lambda torch, a, b: a @ b,
)
