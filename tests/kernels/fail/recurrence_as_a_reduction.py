"""A linear recurrence is associative but not commutative, so it needs a scan."""

import torch
import triton
import triton.language as tl


@triton.jit
def chain(a, b, c, d):
    return a * c, b * c + d


@triton.jit
def kernel(x_ptr, out_ptr):
    i = tl.arange(0, 128)
    decay = tl.full((128,), 0.9, tl.float32)
    _, last = tl.reduce((decay, tl.load(x_ptr + i)), 0, chain)  # runtime_error: operands swapped
    tl.store(out_ptr, last)


kernel[(1,)](torch.arange(128.0, device="cuda"), torch.zeros(1, device="cuda"))
