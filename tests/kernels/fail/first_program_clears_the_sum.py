"""Another program may have added to it already."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(sum_ptr):
    if tl.program_id(0) == 0:
        tl.store(sum_ptr, 0.0)
    tl.atomic_add(sum_ptr, 1.0)  # race: Programs run in any order


kernel[(4,)](torch.zeros(1, device="cuda"))
