"""Widens each block to bf16, which holds every fp8 value, and reads a scale for each column."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(a_ptr, b_ptr, sa_ptr, sb_ptr, c_ptr, M, N, K, sam, sak, sbk, sbn, T: tl.constexpr):
    rows = tl.program_id(0) * T + tl.arange(0, T)[:, None]
    cols = tl.program_id(1) * T + tl.arange(0, T)[None, :]
    acc = tl.zeros((T, T), tl.float32)
    for start in range(0, K, T):
        ks = start + tl.arange(0, T)
        a = tl.load(a_ptr + rows * sam + ks[None, :] * sak, (rows < M) & (ks[None, :] < K), 0.0).to(tl.bfloat16)
        b = tl.load(b_ptr + ks[:, None] * sbk + cols * sbn, (ks[:, None] < K) & (cols < N), 0.0).to(tl.bfloat16)
        left = tl.load(sa_ptr + rows * tl.cdiv(K, 128) + start // 128, rows < M)
        acc += left * tl.dot(a, b) * tl.load(sb_ptr + start // 128 * tl.cdiv(N, 128) + cols // 128, cols < N)
    tl.store(c_ptr + rows * N + cols, acc, (rows < M) & (cols < N))


def launch_matmul_fp8(a, b, a_scales, b_scales):
    (M, K), N = a.shape, b.shape[1]
    c = torch.empty(M, N, dtype=torch.bfloat16, device=a.device)
    grid = triton.cdiv(M, 64), triton.cdiv(N, 64)
    kernel[grid](a, b, a_scales.contiguous(), b_scales.contiguous(), c, M, N, K, *a.stride(), *b.stride(), 64)
    return c
