"""The tile passes through shared memory between its load and its store."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    rows, cols = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    tl.store(x_ptr + cols * 64 + rows, tl.load(x_ptr + rows * 64 + cols))


x = torch.arange(4096.0, device="cuda")
expected = x.view(64, 64).T.flatten()
kernel[(1,)](x)
torch.testing.assert_close(x, expected)
