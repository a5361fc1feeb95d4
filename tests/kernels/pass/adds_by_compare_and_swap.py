"""A stale load only makes the swap fail, and the loop try again."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr):
    pointers = x_ptr + tl.arange(0, 64) // 16
    done = tl.zeros([64], tl.int1)
    while tl.min(done.to(tl.int32)) == 0:
        seen = tl.load(pointers)
        done |= tl.atomic_cas(pointers, seen, tl.where(done, seen, seen + 1)) == seen


x = torch.zeros(4, dtype=torch.int32, device="cuda")
kernel[(3,)](x)
assert (x == 48).all()
