"""A pipelined loop loads ahead of its own stores."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(total_ptr, n):
    ptrs = total_ptr + tl.arange(0, 512)
    for trip in tl.range(n, num_stages=4):
        total = tl.load(ptrs)  # race: the load starts before that store
        tl.store(ptrs, total + trip)


kernel[(1,)](torch.zeros(512, device="cuda"), 9)
