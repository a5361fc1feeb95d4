"""A load through a descriptor may start before its tensor, but a store may not."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def kernel(rows, top):
    rows.store([top, 0], tl.full((2, 8), 1.0, tl.float32))  # runtime_error: negative offset


kernel[(1,)](TensorDescriptor.from_tensor(torch.zeros(2, 8, device="cuda"), [2, 8]), -1)
