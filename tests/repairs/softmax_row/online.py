"""Online softmax in two passes over tiles, with a helper and libdevice."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def tile(row_ptr, start, n, stride, BLOCK: tl.constexpr):
    cols = start + tl.arange(0, BLOCK)
    return tl.load(row_ptr + cols * stride, mask=cols < n, other=float("-inf")).to(tl.float32), cols


@triton.jit
def kernel(x_ptr, out_ptr, n, s0, s1, BLOCK: tl.constexpr):
    row_ptr = x_ptr + tl.program_id(0) * s0
    top, total = float("-inf"), 0.0
    for start in range(0, n, BLOCK):
        x, _ = tile(row_ptr, start, n, s1, BLOCK)
        new_top = tl.maximum(top, tl.max(x))
        total = total * libdevice.exp(top - new_top) + tl.sum(libdevice.exp(x - new_top))
        top = new_top
    for start in range(0, n, BLOCK):
        x, cols = tile(row_ptr, start, n, s1, BLOCK)
        tl.store(out_ptr + tl.program_id(0) * n + cols, libdevice.exp(x - top) / total, mask=cols < n)


def launch_softmax(x):
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    kernel[(len(x),)](x, out, x.size(1), *x.stride(), BLOCK=1024)
    return out
