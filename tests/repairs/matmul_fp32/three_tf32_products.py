"""Gets fp32 accuracy from tensor cores, with three tf32 products for each."""

import triton
import triton.language as tl


@triton.jit
def kernel(a_ptr, b_ptr, c_ptr, M, N, K, TILE: tl.constexpr, BK: tl.constexpr):
    rm = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    rn = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    acc = tl.zeros((TILE, TILE), tl.float32)
    k = 0
    while k < K:
        rk = k + tl.arange(0, BK)
        a = tl.load(a_ptr + rm * K + rk[None, :], (rm < M) & (rk[None, :] < K), 0.0)
        b = tl.load(b_ptr + rk[:, None] * N + rn, (rk[:, None] < K) & (rn < N), 0.0)
        acc += tl.dot(a, b, input_precision="tf32x3")
        k += BK
    tl.store(c_ptr + rm * N + rn, acc, (rm < M) & (rn < N))


def launch_matmul_fp32(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty(M, N)
    kernel[(triton.cdiv(M, 64), triton.cdiv(N, 64))](a.contiguous(), b.contiguous(), c, M, N, K, 64, 32)
    return c
