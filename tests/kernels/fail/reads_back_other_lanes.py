"""Each lane loads what its neighbour stored."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, out_ptr):
    i = tl.arange(0, 128)
    tl.store(x_ptr + i, i)
    tl.store(out_ptr + i, tl.load(x_ptr + (i ^ 1)))  # race: with no barrier between


kernel[(1,)](torch.zeros(128, device="cuda"), torch.zeros(128, device="cuda"))
