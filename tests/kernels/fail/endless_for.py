"""A step of zero never reaches the end."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, step):
    for start in range(0, 4, step):  # timeout: its step is not positive
        tl.store(x_ptr + start, 1.0)


kernel[(1,)](torch.zeros(4, device="cuda"), 0)
