"""A warp may overwrite what another has yet to read."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.arange(0, 128)
    x = tl.load(x_ptr + 127 - i)
    tl.store(x_ptr + i, x)  # race: lane 0 writes offset 0 of `x_ptr`, which lane 127 reads


kernel[(1,)](torch.arange(128.0, device="cuda"))
