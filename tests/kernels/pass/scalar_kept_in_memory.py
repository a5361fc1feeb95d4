"""Only the thread that stores it needs it."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    for row in range(1, 4):
        total = tl.load(x_ptr)
        tl.store(x_ptr, total + tl.sum(tl.load(x_ptr + row * 128 + tl.arange(0, 128))))


x = torch.arange(512.0, device="cuda")
expected = torch.cat([x[128:].sum()[None], x[1:]])
kernel[(1,)](x)
torch.testing.assert_close(x, expected)
