"""Every warp waits for the store."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.arange(0, 128)
    x = tl.load(x_ptr + 1 + i)
    tl.store(x_ptr, tl.max(x))
    tl.debug_barrier()
    tl.store(x_ptr + 1 + i, x - tl.load(x_ptr))


x = torch.arange(129.0, device="cuda")
expected = torch.cat([x[-1:], x[1:] - 128])
kernel[(1,)](x)
torch.testing.assert_close(x, expected)
