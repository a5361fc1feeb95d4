"""Tiles of a product may overlap only if they store the same."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(a_ptr, c_ptr):
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
    a = tl.load(a_ptr + tile)
    tl.store(c_ptr + tile, tl.dot(a, a) * (1 + 1e-4 * tl.program_id(0)))  # race: Programs run in any order


kernel[(2,)](torch.arange(256.0, device="cuda"), torch.zeros(256, device="cuda"))
