"""The line is the helper's, not its caller's."""

import torch
import triton
import triton.language as tl


@triton.jit
def read(x_ptr):
    return tl.load(x_ptr + tl.arange(0, 128))  # out_of_bounds: reads offset 100


@triton.jit
def kernel(x_ptr, out_ptr):
    tl.store(out_ptr, tl.sum(read(x_ptr)))


kernel[(1,)](torch.zeros(100, device="cuda"), torch.zeros(1, device="cuda"))
