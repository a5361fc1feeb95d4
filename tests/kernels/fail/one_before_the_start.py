"""The first lane reads before the tensor."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, out_ptr):
    i = tl.arange(0, 128)
    x = tl.load(x_ptr + i - 1)  # out_of_bounds: lane 0, reads offset -1
    tl.store(out_ptr + i, x)


kernel[(1,)](torch.zeros(128, device="cuda"), torch.zeros(128, device="cuda"))
