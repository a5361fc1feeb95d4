"""No mask on the store: rows and columns wrap round, so tiles overlap and store the same values."""

import triton
import triton.language as tl


@triton.jit
def kernel(a_ptr, b_ptr, c_ptr, M, N, K, sam, sak, sbk, sbn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rm = (tl.program_id(0) * BM + tl.arange(0, BM)) % M
    rn = (tl.program_id(1) * BN + tl.arange(0, BN)) % N
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        rk = k + tl.arange(0, BK)
        a = tl.load(a_ptr + (rm[:, None] * sam + rk[None, :] * sak), mask=rk[None, :] < K, other=0.0)
        b = tl.load(b_ptr + (rk[:, None] * sbk + rn[None, :] * sbn), mask=rk[:, None] < K, other=0.0)
        acc = tl.dot(a, b, acc)
    tl.store(c_ptr + rm[:, None] * N + rn[None, :], acc)


def launch_matmul(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty(M, N)
    kernel[(triton.cdiv(M, 128), triton.cdiv(N, 64))](a, b, c, M, N, K, *a.stride(), *b.stride(), 128, 64, 32)
    return c
