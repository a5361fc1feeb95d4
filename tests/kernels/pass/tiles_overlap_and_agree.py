"""Stores of the same value are no race."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.program_id(0) * 64 + tl.arange(0, 128)
    tl.store(x_ptr + i, -i)


x = torch.arange(192.0, device="cuda")
expected = -x
kernel[(2,)](x)
torch.testing.assert_close(x, expected)
