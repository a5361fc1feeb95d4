"""The first warp may store the new first element before another has loaded the old one."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.arange(0, 128)
    pivot = tl.load(x_ptr)
    tl.store(x_ptr + i, tl.load(x_ptr + i) / pivot)  # race: which every warp reads


kernel[(1,)](torch.arange(128.0, device="cuda") + 2)
