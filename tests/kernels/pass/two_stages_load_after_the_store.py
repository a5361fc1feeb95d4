"""With two stages, a loop's next load starts only after this trip's store."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(total_ptr, n):
    ptrs = total_ptr + tl.arange(0, 512)
    for trip in tl.range(n, num_stages=2):
        total = tl.load(ptrs)
        tl.store(ptrs, total + trip)


kernel[(1,)](torch.zeros(512, device="cuda"), 9)
