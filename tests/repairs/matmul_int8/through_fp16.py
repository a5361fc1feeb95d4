"""Multiplies each tile in fp16, which holds int8 exactly, and adds the tiles as integers."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(a_ptr, b_ptr, c_ptr, M, N, K, TILE: tl.constexpr):
    rm = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    rn = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    acc = tl.zeros((TILE, TILE), tl.int32)
    for k in range(0, K, TILE):
        rk = k + tl.arange(0, TILE)
        a = tl.load(a_ptr + rm * K + rk[None, :], (rm < M) & (rk[None, :] < K), 0)
        b = tl.load(b_ptr + rn * K + rk[:, None], (rk[:, None] < K) & (rn < N), 0)
        acc += tl.dot(a.to(tl.float16), b.to(tl.float16)).to(tl.int32)
    tl.store(c_ptr + rm * N + rn, acc, (rm < M) & (rn < N))


def launch_matmul_int8(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty(M, N, dtype=torch.int32)
    kernel[(triton.cdiv(M, 64), triton.cdiv(N, 64))](a.contiguous(), b.T.contiguous(), c, M, N, K, 64)
    return c
