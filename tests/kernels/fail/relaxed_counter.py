"""The last program to count need not see what the others stored."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(parts_ptr, count_ptr, out_ptr):
    pid = tl.program_id(0)
    tl.store(parts_ptr + pid, pid + 1.0)
    if tl.atomic_add(count_ptr, 1, sem="relaxed") == 7:
        tl.store(out_ptr, tl.sum(tl.load(parts_ptr + tl.arange(0, 8))))  # race: not relaxed


kernel[(8,)](
    torch.zeros(8, device="cuda"), torch.zeros(1, dtype=torch.int32, device="cuda"), torch.zeros(1, device="cuda")
)
