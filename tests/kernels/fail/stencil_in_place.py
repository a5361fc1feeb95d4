"""Each element is read by its own lane last, but by its neighbour's too."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.arange(0, 128)
    right = tl.load(x_ptr + i + 1)
    own = tl.load(x_ptr + i)
    tl.store(x_ptr + i, own + right)  # race: lane 32 writes offset 32 of `x_ptr`, which lane 31 reads


kernel[(1,)](torch.arange(129.0, device="cuda"))
