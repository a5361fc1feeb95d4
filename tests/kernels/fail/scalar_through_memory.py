"""One thread stores the sum, and every warp loads it."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, sum_ptr):
    i = tl.arange(0, 128)
    x = tl.load(x_ptr + i)
    tl.store(sum_ptr, tl.sum(x))
    tl.store(x_ptr + i, x / tl.load(sum_ptr))  # race: every warp reads offset 0 of `sum_ptr`


kernel[(1,)](torch.arange(128.0, device="cuda"), torch.zeros(1, device="cuda"))
