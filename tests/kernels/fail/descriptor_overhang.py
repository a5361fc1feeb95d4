"""Rows of 72 bytes are written up to 80."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def kernel(rows):
    rows.store([0, 0], tl.full((16, 32), 1.0, tl.float32))  # out_of_bounds: writes offset 18


kernel[(1,)](TensorDescriptor.from_tensor(torch.zeros(16, 32, device="cuda")[:, :18], [16, 32]))
