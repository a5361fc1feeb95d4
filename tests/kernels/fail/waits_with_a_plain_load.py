"""Nothing makes a plain load see another program's store."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(flag_ptr, out_ptr):
    trips = 0
    while tl.load(flag_ptr) == 0:  # deadlock: `volatile=True`
        trips += 1
    tl.store(out_ptr, trips)


kernel[(1,)](torch.zeros(1, dtype=torch.int32, device="cuda"), torch.zeros(1, dtype=torch.int32, device="cuda"))
