"""Two programs load, add and store."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.arange(0, 128)
    tl.store(x_ptr + i, tl.load(x_ptr + i) + 1)  # race: Programs run in any order


kernel[(2,)](torch.zeros(128, device="cuda"))
