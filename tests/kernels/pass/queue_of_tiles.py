"""Programs draw tiles until none is left."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(next_ptr, x_ptr):
    tile = tl.atomic_add(next_ptr, 1)
    while tile < 20:
        tl.store(x_ptr + tile * 128 + tl.arange(0, 128), tile)
        tile = tl.atomic_add(next_ptr, 1)


x = torch.zeros(20, 128, dtype=torch.int32, device="cuda")
kernel[(3,)](torch.zeros(1, dtype=torch.int32, device="cuda"), x)
assert x[:, -1].tolist() == list(range(20))
