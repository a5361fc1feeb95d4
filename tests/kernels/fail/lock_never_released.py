"""The second program waits for ever."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(lock_ptr):
    while tl.atomic_cas(lock_ptr, 0, 1) == 1:  # deadlock: every other program has ended
        pass


kernel[(2,)](torch.zeros(1, dtype=torch.int32, device="cuda"))
