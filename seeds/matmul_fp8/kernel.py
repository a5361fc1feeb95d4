"""An fp8 matrix product with a scale for each block, as in DeepSeek-V3: 1 by 128 elements of A, 128 by 128 of B."""

import torch
import triton
import triton.language as tl


@triton.jit
def matmul_fp8_kernel(
    a_ptr,
    b_ptr,
    a_scales_ptr,
    b_scales_ptr,
    c_ptr,
    M,
    N,
    K,
    stride_sam,
    stride_sak,
    stride_sbk,
    stride_sbn,
    SCALE_BLOCK: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    # Each program computes one (BLOCK_M, BLOCK_N) tile of C, which lies within one column of B's blocks.
    pid = tl.program_id(axis=0)
    num_pid_m = tl.cdiv(M, BLOCK_M)
    start_n = (pid // num_pid_m) * BLOCK_N
    offs_m = (pid % num_pid_m) * BLOCK_M + tl.arange(0, BLOCK_M)
    offs_n = start_n + tl.arange(0, BLOCK_N)
    offs_k = tl.arange(0, SCALE_BLOCK)
    mask_m = offs_m < M
    mask_n = offs_n < N
    a_ptrs = a_ptr + offs_m[:, None] * K + offs_k[None, :]  # (BLOCK_M, SCALE_BLOCK)
    b_ptrs = b_ptr + offs_k[:, None] + offs_n[None, :] * K  # (SCALE_BLOCK, BLOCK_N)
    a_scales_ptrs = a_scales_ptr + offs_m * stride_sam
    b_scales_ptr += (start_n // SCALE_BLOCK) * stride_sbn

    # Tensor cores add up fp8 products in few bits. So each block's sum starts afresh, and is added on in fp32.
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for block in range(tl.cdiv(K, SCALE_BLOCK)):
        mask_k = offs_k < K - block * SCALE_BLOCK
        a = tl.load(a_ptrs, mask=mask_m[:, None] & mask_k[None, :], other=0.0)
        b = tl.load(b_ptrs, mask=mask_k[:, None] & mask_n[None, :], other=0.0)
        a_scales = tl.load(a_scales_ptrs + block * stride_sak, mask=mask_m)
        b_scale = tl.load(b_scales_ptr + block * stride_sbk)
        acc += tl.dot(a, b) * (a_scales * b_scale)[:, None]
        a_ptrs += SCALE_BLOCK
        b_ptrs += SCALE_BLOCK

    tl.store(c_ptr + offs_m[:, None] * N + offs_n[None, :], acc, mask=mask_m[:, None] & mask_n[None, :])


def launch_matmul_fp8(a: torch.Tensor, b: torch.Tensor, a_scales: torch.Tensor, b_scales: torch.Tensor) -> torch.Tensor:
    M, K = a.shape
    N = b.shape[1]
    # Tensor cores read fp8 along K. Weights are stored that way, and are then not copied.
    a = a.contiguous()
    b = b.T.contiguous()
    c = torch.empty((M, N), dtype=torch.bfloat16, device=a.device)
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]) * triton.cdiv(N, meta["BLOCK_N"]),)
    matmul_fp8_kernel[grid](
        a,
        b,
        a_scales,
        b_scales,
        c,
        M,
        N,
        K,
        a_scales.stride(0),
        a_scales.stride(1),
        b_scales.stride(0),
        b_scales.stride(1),
        SCALE_BLOCK=128,
        BLOCK_M=128,
        BLOCK_N=128,
        num_warps=8,
        num_stages=3,
    )
    return c
