"""A warp runs in step."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.arange(0, 128)
    tl.store(x_ptr + i, tl.load(x_ptr + 127 - i))


x = torch.arange(128.0, device="cuda")
expected = x.flip(0)
kernel[(1,)](x, num_warps=1)
torch.testing.assert_close(x, expected)
