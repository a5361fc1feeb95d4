"""Both lanes of a pair are in one warp."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.arange(0, 128)
    tl.store(x_ptr + i, tl.load(x_ptr + i) - tl.load(x_ptr + (i ^ 1)))


x = torch.arange(128.0, device="cuda")
expected = x - x.view(-1, 2).flip(1).flatten()
kernel[(1,)](x)
torch.testing.assert_close(x, expected)
