"""The last programs cannot start while the first wait for them."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(done_ptr):
    pid = tl.program_id(0)
    if pid < tl.num_programs(0) - 1:
        while tl.atomic_add(done_ptr + pid + 1, 0) == 0:  # deadlock: cannot start
            pass
    tl.atomic_xchg(done_ptr + pid, 1)


kernel[(5000,)](torch.zeros(5000, dtype=torch.int32, device="cuda"))
