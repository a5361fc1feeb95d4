"""Neighbouring tiles share an element, and disagree on it."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.arange(0, 128)
    tl.store(x_ptr + tl.program_id(0) * 127 + i, i)  # race: offset 127


kernel[(2,)](torch.zeros(255, device="cuda"))
