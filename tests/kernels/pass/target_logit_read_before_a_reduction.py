"""As a fused cross entropy does: one element is loaded by itself, and then the row is overwritten."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.arange(0, 1024)
    target = tl.load(x_ptr + 700)
    x = tl.load(x_ptr + i)
    tl.store(x_ptr + i, x - tl.max(x) + target)


x = torch.arange(1024.0, device="cuda")
expected = x - x.max() + x[700]
kernel[(1,)](x)
torch.testing.assert_close(x, expected)
