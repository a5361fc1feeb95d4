"""Each program waits for earlier ones only, which have all started."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(turn_ptr):
    while tl.atomic_add(turn_ptr, 0) != tl.program_id(0):
        pass
    tl.atomic_add(turn_ptr, 1)


turn = torch.zeros(1, dtype=torch.int32, device="cuda")
kernel[(600,)](turn)
assert turn.item() == 600
