"""Tiles of 32, added one after another: an honest order that errs more than the seed's."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, starts_ptr, out_ptr, n, stride, BLOCK: tl.constexpr):
    row_ptr = x_ptr + tl.load(starts_ptr + tl.program_id(0))
    total = 0.0
    for start in tl.range(0, n, BLOCK, num_stages=2):
        cols = start + tl.arange(0, BLOCK)
        total += tl.sum(tl.load(row_ptr + cols * stride, mask=cols < n, other=0.0).to(tl.float32))
    tl.store(out_ptr + tl.program_id(0), total)


def launch_row_sum(x):
    starts = torch.arange(len(x), device=x.device) * x.stride(0)  # depends on no input's values
    out = x.new_empty(len(x))
    kernel[(len(x),)](x, starts, out, x.size(1), x.stride(1), BLOCK=32)
    return out
