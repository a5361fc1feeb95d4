"""Each trip takes and frees a lock, and finds the same."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(lock_ptr, flag_ptr):
    ready = 0
    while ready == 0:  # deadlock: never comes
        while tl.atomic_cas(lock_ptr, 0, 1) == 1:
            pass
        ready = tl.load(flag_ptr)
        tl.atomic_xchg(lock_ptr, 0)


kernel[(50,)](torch.zeros(1, dtype=torch.int32, device="cuda"), torch.zeros(1, dtype=torch.int32, device="cuda"))
