"""A matrix transpose, one tile at a time, so that reads and writes are both contiguous."""

import torch
import triton
import triton.language as tl


@triton.jit
def transpose_kernel(
    x_ptr, out_ptr, M, N, stride_xm, stride_xn, stride_on, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr
):
    offs_m = tl.program_id(axis=0) * BLOCK_M + tl.arange(0, BLOCK_M)
    offs_n = tl.program_id(axis=1) * BLOCK_N + tl.arange(0, BLOCK_N)
    x_ptrs = x_ptr + offs_m[:, None] * stride_xm + offs_n[None, :] * stride_xn  # (BLOCK_M, BLOCK_N)
    tile = tl.load(x_ptrs, mask=(offs_m[:, None] < M) & (offs_n[None, :] < N))
    out_ptrs = out_ptr + offs_n[:, None] * stride_on + offs_m[None, :]  # (BLOCK_N, BLOCK_M)
    tl.store(out_ptrs, tl.trans(tile), mask=(offs_n[:, None] < N) & (offs_m[None, :] < M))


def launch_transpose(x: torch.Tensor) -> torch.Tensor:
    M, N = x.shape
    out = torch.empty((N, M), dtype=x.dtype, device=x.device)
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))
    transpose_kernel[grid](x, out, M, N, x.stride(0), x.stride(1), out.stride(0), BLOCK_M=64, BLOCK_N=64)
    return out
