"""The reduction waits for every warp's load."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    tl.store(x_ptr, tl.sum(tl.load(x_ptr + tl.arange(0, 1024))))


x = torch.arange(1024.0, device="cuda")
expected = torch.cat([x.sum()[None], x[1:]])
kernel[(1,)](x)
torch.testing.assert_close(x, expected)
