"""The compiler may drop the mask on the strength of this."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, n):
    tl.assume(n > 128)  # runtime_error: `tl.assume` is false
    i = tl.arange(0, 128)
    tl.store(x_ptr + i, 1.0, i < n)


kernel[(1,)](torch.zeros(100, device="cuda"), 100)
