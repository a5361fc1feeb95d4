"""Only the last program takes the branch that lacks a mask."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, n):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    if tl.program_id(0) * 128 + 128 > n:
        tl.store(x_ptr + i, 1.0)  # out_of_bounds: program 2
    else:
        tl.store(x_ptr + i, 2.0, i < n)


kernel[(3,)](torch.zeros(300, device="cuda"), 300)
