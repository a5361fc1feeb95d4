"""A matrix product through tensor descriptors, which leave addresses and bounds to the copy engine (TMA)."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def matmul_tma_kernel(
    a_desc, b_desc, c_desc, M, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr
):
    # Each program computes one (BLOCK_M, BLOCK_N) tile of C. Past an edge, loads give zeros and stores do nothing.
    pid = tl.program_id(axis=0)
    num_pid_m = tl.cdiv(M, BLOCK_M)
    start_m = (pid % num_pid_m) * BLOCK_M
    start_n = (pid // num_pid_m) * BLOCK_N
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k in range(tl.cdiv(K, BLOCK_K)):
        a = a_desc.load([start_m, k * BLOCK_K])
        b = b_desc.load([k * BLOCK_K, start_n])
        acc = tl.dot(a, b, acc)
    c_desc.store([start_m, start_n], acc.to(c_desc.dtype))


def launch_matmul_tma(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    M, K = a.shape
    N = b.shape[1]
    c = torch.empty((M, N), dtype=a.dtype, device=a.device)
    block_m, block_n, block_k = 128, 128, 64
    a_desc = TensorDescriptor.from_tensor(a, [block_m, block_k])
    b_desc = TensorDescriptor.from_tensor(b, [block_k, block_n])
    c_desc = TensorDescriptor.from_tensor(c, [block_m, block_n])
    grid = (triton.cdiv(M, block_m) * triton.cdiv(N, block_n),)
    matmul_tma_kernel[grid](a_desc, b_desc, c_desc, M, K, block_m, block_n, block_k, num_warps=4, num_stages=3)
    return c
