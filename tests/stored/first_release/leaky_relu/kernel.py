"""A leaky ReLU: negative values are scaled by `slope`."""

import torch
import triton
import triton.language as tl


@triton.jit
def leaky_relu_kernel(x_ptr, out_ptr, n_elements, stride_x, slope, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(axis=0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    x = tl.load(x_ptr + offsets * stride_x, mask=mask).to(tl.float32)
    tl.store(out_ptr + offsets, tl.where(x > 0, x, x * slope), mask=mask)


def launch_leaky_relu(x: torch.Tensor, slope: float) -> torch.Tensor:
    n_elements = x.numel()
    out = torch.empty(n_elements, dtype=x.dtype, device=x.device)
    leaky_relu_kernel[(triton.cdiv(n_elements, 1024),)](x, out, n_elements, x.stride(0), slope, BLOCK_SIZE=1024)
    return out
