"""Each trip changes what the next one reads, so this is no wait. It is found without every program running it out."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(count_ptr):
    while tl.atomic_add(count_ptr, 2) != -1:  # timeout: does not end
        pass


kernel[(200,)](torch.zeros(1, dtype=torch.int32, device="cuda"))
