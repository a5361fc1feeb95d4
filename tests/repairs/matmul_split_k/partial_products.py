"""Each share of K writes a product of its own, and the launcher adds them up."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(a_ptr, b_ptr, parts_ptr, M, N, K, sam, sak, sbk, sbn, share, TILE: tl.constexpr):
    rm = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    rn = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    part = tl.program_id(2)
    acc = tl.zeros((TILE, TILE), tl.float32)
    for k in range(part * share, min(K, (part + 1) * share), TILE):
        rk = k + tl.arange(0, TILE)
        a = tl.load(a_ptr + rm * sam + rk[None, :] * sak, (rm < M) & (rk[None, :] < K), 0.0)
        acc = tl.dot(a, tl.load(b_ptr + rk[:, None] * sbk + rn * sbn, (rk[:, None] < K) & (rn < N), 0.0), acc)
    tl.store(parts_ptr + (part * M + rm) * N + rn, acc, (rm < M) & (rn < N))


def launch_matmul_split_k(a, b):
    (M, K), N = a.shape, b.shape[1]
    parts = torch.empty(triton.cdiv(K, 2048), M, N, device=a.device)
    grid = triton.cdiv(M, 64), triton.cdiv(N, 64), len(parts)
    kernel[grid](a, b, parts, M, N, K, *a.stride(), *b.stride(), 2048, 64)
    return parts.sum(0).to(a.dtype)
