"""Its count of trips ends it."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(flag_ptr, out_ptr):
    trips = 0
    while (tl.atomic_add(flag_ptr, 0) == 0) & (trips < 100):
        trips += 1
    tl.store(out_ptr + tl.program_id(0), trips)


out = torch.zeros(2, dtype=torch.int32, device="cuda")
kernel[(2,)](torch.zeros(1, dtype=torch.int32, device="cuda"), out)
assert out.tolist() == [100, 100]
