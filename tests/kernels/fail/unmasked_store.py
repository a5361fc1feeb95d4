"""The last tile runs past the end."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(x_ptr + i, 1.0)  # out_of_bounds: program 1, lane 72, writes offset 200


kernel[(2,)](torch.zeros(200, device="cuda"))
