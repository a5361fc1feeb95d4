"""Before Triton 3.9, the thread that unlocks does not wait for the other warps."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, lock_ptr):
    while tl.atomic_cas(lock_ptr, 0, 1) == 1:
        pass
    i = tl.arange(0, 128)
    tl.store(x_ptr + i, tl.load(x_ptr + i) + 1)  # race: a barrier comes before a release
    tl.atomic_xchg(lock_ptr, 0)


kernel[(3,)](torch.zeros(128, device="cuda"), torch.zeros(1, dtype=torch.int32, device="cuda"))
