"""Each lane stores where it loaded."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(x_ptr + i, tl.load(x_ptr + i) * 2)


x = torch.arange(512.0, device="cuda")
expected = x * 2
kernel[(4,)](x)
torch.testing.assert_close(x, expected)
