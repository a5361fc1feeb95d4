"""Each lane adds to what it cleared."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.arange(0, 128)
    tl.store(x_ptr + i, 0.0)
    tl.atomic_add(x_ptr + i, 2.0)


x = torch.arange(128.0, device="cuda")
expected = torch.full_like(x, 2)
kernel[(1,)](x)
torch.testing.assert_close(x, expected)
