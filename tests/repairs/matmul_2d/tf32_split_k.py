"""Upcasts to fp32, which tf32 holds exactly, and splits K. One config is too large and one fails an assertion."""

import torch
import triton
import triton.language as tl


@triton.autotune(
    [
        triton.Config({"TILE": 256, "BK": 128}, num_stages=4, num_warps=8),
        triton.Config({"TILE": 32, "BK": 16}),
        triton.Config({"TILE": 64, "BK": 32}),
    ],
    key=["M", "N", "K"],
    reset_to_zero=["c_ptr"],
)
@triton.jit
def kernel(a_ptr, b_ptr, c_ptr, M, N, K, a_strides, b_strides, TILE: tl.constexpr, BK: tl.constexpr):
    tl.static_assert(BK >= 32)
    rm = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    rn = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    acc = tl.zeros((TILE, TILE), tl.float32)
    for k in range(tl.program_id(2) * BK, K, 2 * BK):
        rk = k + tl.arange(0, BK)
        a = tl.load(a_ptr + rm * a_strides[0] + rk[None, :] * a_strides[1], (rm < M) & (rk[None, :] < K))
        b = tl.load(b_ptr + rk[:, None] * b_strides[0] + rn * b_strides[1], (rk[:, None] < K) & (rn < N))
        acc += tl.dot(a.to(tl.float32), b.to(tl.float32), input_precision="tf32")
    tl.atomic_add(c_ptr + rm * N + rn, acc, (rm < M) & (rn < N))


def launch_matmul(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = torch.zeros(M, N, device=a.device)
    grid = lambda meta: (triton.cdiv(M, meta["TILE"]), triton.cdiv(N, meta["TILE"]), 2)
    kernel[grid](a, b, c, M, N, K, a.stride(), b.stride())
    return c.to(a.dtype)
