"""Each lane stores elements that other lanes loaded, but only once their values have reached it."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    even, odd = tl.split(tl.load(x_ptr + tl.arange(0, 1024)).reshape(512, 2))
    pairs = x_ptr + 2 * tl.arange(0, 512)
    tl.store(pairs, even + odd)
    tl.store(pairs + 1, even - odd)


x = torch.arange(1024.0, device="cuda")
expected = torch.stack([x[::2] + x[1::2], x[::2] - x[1::2]], 1).flatten()
kernel[(1,)](x)
torch.testing.assert_close(x, expected)
