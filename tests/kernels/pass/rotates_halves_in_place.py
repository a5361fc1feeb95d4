"""As rotary embeddings do."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.arange(0, 128)
    low, high = tl.load(x_ptr + i), tl.load(x_ptr + 128 + i)
    tl.store(x_ptr + i, -high)
    tl.store(x_ptr + 128 + i, low)


x = torch.arange(256.0, device="cuda")
expected = torch.cat([-x[128:], x[:128]])
kernel[(1,)](x)
torch.testing.assert_close(x, expected)
