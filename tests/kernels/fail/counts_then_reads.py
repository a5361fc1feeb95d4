"""A warp may read a bin that another has yet to count into."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(bins_ptr, out_ptr):
    i = tl.arange(0, 128)
    tl.atomic_add(bins_ptr + i * 5 % 128, 1, sem="relaxed")
    tl.store(out_ptr + i, tl.load(bins_ptr + i))  # race: atomically updates


kernel[(1,)](torch.zeros(128, dtype=torch.int32, device="cuda"), torch.zeros(128, dtype=torch.int32, device="cuda"))
