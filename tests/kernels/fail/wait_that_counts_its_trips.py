"""Counting changes nothing about the wait."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(flag_ptr, trips_ptr):
    trips = 0
    while tl.load(flag_ptr, volatile=True) == 0:  # deadlock: never comes
        trips += 1
        tl.atomic_add(trips_ptr, 1)
    tl.atomic_max(trips_ptr, trips)


kernel[(100,)](torch.zeros(1, dtype=torch.int32, device="cuda"), torch.zeros(1, dtype=torch.int32, device="cuda"))
