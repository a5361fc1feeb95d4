"""A late warp finds the flag set, and skips its part."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, done_ptr):
    if tl.load(done_ptr) == 0:
        tl.store(done_ptr, 1)  # race: which every warp reads
        tl.store(x_ptr + tl.arange(0, 128), 1.0)


kernel[(1,)](torch.zeros(128, device="cuda"), torch.zeros(1, dtype=torch.int32, device="cuda"))
