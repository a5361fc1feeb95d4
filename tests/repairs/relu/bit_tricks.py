"""Clears negative values through their sign bits, in an unrolled loop, as a custom op."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, out_ptr, n, BITS: tl.constexpr, BLOCK: tl.constexpr):
    for part in tl.static_range(4):
        i = (tl.program_id(0) * 4 + part) * BLOCK + tl.arange(0, BLOCK)
        bits = tl.load(x_ptr + i, mask=i < n)
        tl.store(out_ptr + i, bits & ~(bits >> (BITS - 1)), mask=i < n)


@torch.library.custom_op("repairs::relu", mutates_args=())
def launch_relu(x: torch.Tensor) -> torch.Tensor:
    bits = x.contiguous().view(torch.int32 if x.element_size() == 4 else torch.int16)
    out = torch.empty_like(bits)
    kernel[(triton.cdiv(len(x), 1024),)](bits, out, len(x), 8 * x.element_size(), BLOCK=256)
    return out.view(x.dtype)
