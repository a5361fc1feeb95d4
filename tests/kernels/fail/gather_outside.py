"""An index of `tl.gather` is past the tile."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.arange(0, 128)
    x = tl.gather(tl.load(x_ptr + i), i + 1, 0)  # out_of_bounds: index 128 of 128
    tl.store(x_ptr + i, x)


kernel[(1,)](torch.zeros(128, device="cuda"))
