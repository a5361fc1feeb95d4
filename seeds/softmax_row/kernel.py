"""Softmax along the rows of a matrix, fused into one kernel."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, out_ptr, n_cols, stride_xm, stride_xn, stride_om, BLOCK_SIZE: tl.constexpr):
    # Each program keeps one row in registers, so the matrix is read once and written once.
    row = tl.program_id(axis=0)
    cols = tl.arange(0, BLOCK_SIZE)
    mask = cols < n_cols
    x = tl.load(x_ptr + row * stride_xm + cols * stride_xn, mask=mask, other=-float("inf")).to(tl.float32)
    numerator = tl.exp(x - tl.max(x, axis=0))
    denominator = tl.sum(numerator, axis=0)
    tl.store(out_ptr + row * stride_om + cols, numerator / denominator, mask=mask)


def launch_softmax(x: torch.Tensor) -> torch.Tensor:
    n_rows, n_cols = x.shape
    out = torch.empty((n_rows, n_cols), dtype=x.dtype, device=x.device)
    block_size = triton.next_power_of_2(n_cols)
    num_warps = min(max(block_size // 1024, 2), 16)
    softmax_kernel[(n_rows,)](
        x, out, n_cols, x.stride(0), x.stride(1), out.stride(0), BLOCK_SIZE=block_size, num_warps=num_warps
    )
    return out
