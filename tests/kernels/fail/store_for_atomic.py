"""Each program overwrites the others' sums."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, out_ptr):
    x = tl.load(x_ptr + tl.program_id(0) * 128 + tl.arange(0, 128))
    tl.store(out_ptr, tl.sum(x))  # race: Programs run in any order


kernel[(2,)](torch.arange(256.0, device="cuda"), torch.zeros(1, device="cuda"))
