"""The step is zero."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, step):
    start = 0
    while start < 4:  # timeout: does not end
        tl.store(x_ptr + start, 1.0)
        start += step


kernel[(1,)](torch.zeros(4, device="cuda"), 0)
