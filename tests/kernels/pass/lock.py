"""The lock of Triton's layer norm tutorial."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, lock_ptr, count_ptr):
    while tl.atomic_cas(lock_ptr, 0, 1) == 1:
        pass
    i = tl.arange(0, 128)
    part = tl.full((128,), 1.0, tl.float32)
    if tl.load(count_ptr) == 0:
        tl.atomic_xchg(count_ptr, 1)
    else:
        part += tl.load(x_ptr + i)
    tl.store(x_ptr + i, part)
    tl.debug_barrier()
    tl.atomic_xchg(lock_ptr, 0)


x = torch.zeros(128, device="cuda")
kernel[(300,)](x, torch.zeros(1, dtype=torch.int32, device="cuda"), torch.zeros(1, dtype=torch.int32, device="cuda"))
assert (x == 300).all()
