"""All warps have loaded before any stores."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    i = tl.arange(0, 128)
    x = tl.load(x_ptr + 127 - i)
    tl.debug_barrier()
    tl.store(x_ptr + i, x)


x = torch.arange(128.0, device="cuda")
expected = x.flip(0)
kernel[(1,)](x)
torch.testing.assert_close(x, expected)
