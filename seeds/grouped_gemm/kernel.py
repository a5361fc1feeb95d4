"""The matrix products of a mixture of experts in one launch: each expert's run of tokens times its weights."""

import torch
import triton
import triton.language as tl


@triton.jit
def grouped_gemm_kernel(
    x_ptr,
    w_ptr,
    ends_ptr,
    out_ptr,
    n_experts,
    N,
    K,
    stride_we,
    stride_wk,
    stride_wn,
    BLOCK_E: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    # Each program computes one (BLOCK_M, BLOCK_N) tile of one expert's product.
    pid = tl.program_id(axis=0)
    num_pid_n = tl.cdiv(N, BLOCK_N)
    pid_m = pid // num_pid_n
    pid_n = pid % num_pid_n

    # The experts' rows of tiles are numbered one after another. Count them to find whose this one is.
    offs_e = tl.arange(0, BLOCK_E)
    ends = tl.load(ends_ptr + offs_e, mask=offs_e < n_experts, other=0)
    starts = tl.load(ends_ptr + offs_e - 1, mask=(offs_e > 0) & (offs_e < n_experts), other=0)
    tiles = tl.cdiv(ends - starts, BLOCK_M)
    is_earlier = tl.cumsum(tiles, axis=0) <= pid_m
    expert = tl.sum(is_earlier.to(tl.int32), axis=0)
    if expert >= n_experts:
        return
    first_pid_m = tl.sum(tl.where(is_earlier, tiles, 0), axis=0)
    start = tl.load(ends_ptr + expert - 1, mask=expert > 0, other=0)
    end = tl.load(ends_ptr + expert)

    offs_m = start + (pid_m - first_pid_m) * BLOCK_M + tl.arange(0, BLOCK_M)
    offs_n = pid_n * BLOCK_N + tl.arange(0, BLOCK_N)
    offs_k = tl.arange(0, BLOCK_K)
    x_ptrs = x_ptr + (offs_m[:, None] % end) * K + offs_k[None, :]  # (BLOCK_M, BLOCK_K)
    w_ptr += expert.to(tl.int64) * stride_we
    w_ptrs = w_ptr + offs_k[:, None] * stride_wk + (offs_n[None, :] % N) * stride_wn  # (BLOCK_K, BLOCK_N)

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k in range(0, K, BLOCK_K):
        x = tl.load(x_ptrs, mask=offs_k[None, :] < K - k, other=0.0)
        w = tl.load(w_ptrs, mask=offs_k[:, None] < K - k, other=0.0)
        acc += tl.dot(x, w)
        x_ptrs += BLOCK_K
        w_ptrs += BLOCK_K * stride_wk

    out_ptrs = out_ptr + offs_m[:, None] * N + offs_n[None, :]
    tl.store(out_ptrs, acc, mask=(offs_m[:, None] < end) & (offs_n[None, :] < N))


def launch_grouped_gemm(x: torch.Tensor, w: torch.Tensor, ends: torch.Tensor) -> torch.Tensor:
    x = x.contiguous()
    M, K = x.shape
    n_experts, _, N = w.shape
    out = torch.empty((M, N), dtype=x.dtype, device=x.device)
    # Only the GPU knows how many tokens each expert has. Each may add one row of tiles that is not full.
    grid = lambda meta: ((M // meta["BLOCK_M"] + n_experts) * triton.cdiv(N, meta["BLOCK_N"]),)
    grouped_gemm_kernel[grid](
        x,
        w,
        ends,
        out,
        n_experts,
        N,
        K,
        w.stride(0),
        w.stride(1),
        w.stride(2),
        BLOCK_E=256,
        BLOCK_M=128,
        BLOCK_N=128,
        BLOCK_K=64,
        num_warps=8,
        num_stages=3,
    )
    return out
