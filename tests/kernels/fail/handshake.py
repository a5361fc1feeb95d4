"""It hangs if one of a pair ends before the other begins."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(flags_ptr):
    flag = flags_ptr + tl.program_id(0) % 16
    if tl.atomic_xchg(flag, 1) == 0:
        tl.atomic_xchg(flag, 2)
    else:
        while tl.atomic_xchg(flag, 3) != 2:  # deadlock: never comes
            pass


kernel[(32,)](torch.zeros(16, dtype=torch.int32, device="cuda"))
