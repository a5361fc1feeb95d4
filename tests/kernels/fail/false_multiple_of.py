"""The promise is false for every other row."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, stride):
    start = tl.multiple_of(tl.program_id(0) * stride, 16)  # runtime_error: the value 24 breaks the promise
    tl.store(x_ptr + start + tl.arange(0, 16), 1.0)


kernel[(2,)](torch.zeros(48, device="cuda"), 24)
