"""A cooperative launch starts only if all its programs fit."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(count_ptr):
    tl.atomic_add(count_ptr, 1)
    while tl.atomic_add(count_ptr, 0) < tl.num_programs(0):
        pass


count = torch.zeros(1, dtype=torch.int32, device="cuda")
kernel[(1000,)](count, launch_cooperative_grid=True)
assert count.item() == 1000
