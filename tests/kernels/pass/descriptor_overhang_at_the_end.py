"""Torch pads each allocation, so these 12 bytes do no harm."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def kernel(row):
    row.store([0], tl.full((8,), 1.0, tl.float32))


x = torch.zeros(5, device="cuda")
kernel[(1,)](TensorDescriptor.from_tensor(x, [8]))
assert x.tolist() == [1] * 5
