"""Softplus, a smooth ReLU: out = log(1 + exp(x))."""

import torch
import triton
import triton.language as tl


@triton.jit
def softplus_kernel(x_ptr, out_ptr, n_elements, stride_x, BLOCK_SIZE: tl.constexpr):
    # Each program handles one block of consecutive elements.
    pid = tl.program_id(axis=0)
    offsets = pid * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    x = tl.load(x_ptr + offsets * stride_x, mask=mask).to(tl.float32)
    out = tl.where(x > 20.0, x, tl.log(1.0 + tl.exp(x)))
    tl.store(out_ptr + offsets, out, mask=mask)


def launch_softplus(x: torch.Tensor) -> torch.Tensor:
    n_elements = x.numel()
    out = torch.empty(n_elements, dtype=x.dtype, device=x.device)
    grid = lambda meta: (triton.cdiv(n_elements, meta["BLOCK_SIZE"]),)
    softplus_kernel[grid](x, out, n_elements, x.stride(0), BLOCK_SIZE=1024)
    return out
