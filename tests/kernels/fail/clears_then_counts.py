"""A warp may count into a bin that another has yet to clear."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(bins_ptr):
    i = tl.arange(0, 128)
    tl.store(bins_ptr + i, 0)
    tl.atomic_add(bins_ptr + i * 5 % 128, 1)  # race: atomically updates


kernel[(1,)](torch.zeros(128, dtype=torch.int32, device="cuda"))
