"""A pipelined loop may store to what it loads, if no two trips meet."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(total_ptr, n):
    ptrs = total_ptr + tl.arange(0, 512)
    for trip in tl.range(n, num_stages=4):
        tl.store(ptrs + trip * 512, tl.load(ptrs + trip * 512) + 1)


kernel[(1,)](torch.zeros(4608, device="cuda"), 9)
