"""One program for each multiprocessor."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(count_ptr):
    tl.atomic_add(count_ptr, 1)
    while tl.atomic_add(count_ptr, 0) < tl.num_programs(0):
        pass


count, programs = (
    torch.zeros(1, dtype=torch.int32, device="cuda"),
    torch.cuda.get_device_properties(0).multi_processor_count,
)
kernel[(programs,)](count)
assert count.item() == programs
