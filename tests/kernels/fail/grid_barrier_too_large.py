"""A GPU holds 132 programs of 32 warps for sure."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(count_ptr):
    tl.atomic_add(count_ptr, 1)
    while tl.atomic_add(count_ptr, 0) < tl.num_programs(0):  # deadlock: the other 168 cannot start
        pass


kernel[(300,)](torch.zeros(1, dtype=torch.int32, device="cuda"), num_warps=32)
