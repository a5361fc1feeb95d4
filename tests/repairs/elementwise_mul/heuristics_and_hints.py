"""Heuristics drop the mask when the size allows, and the promises to the compiler are true."""

import torch
import triton
import triton.language as tl


@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def kernel(x_ptr, y_ptr, out_ptr, n, sx, sy, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    tl.assume(n > 0)
    i = tl.max_contiguous(tl.multiple_of(tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), BLOCK), BLOCK)
    if EVEN:
        tl.store(out_ptr + i, tl.load(x_ptr + i * sx) * tl.load(y_ptr + i * sy))
    else:
        tl.store(out_ptr + i, tl.load(x_ptr + i * sx, i < n) * tl.load(y_ptr + i * sy, i < n), i < n)


def launch_mul(x, y):
    out = torch.empty(len(x), dtype=x.dtype, device=x.device)
    kernel[(triton.cdiv(len(x), 512),)](x, y, out, len(x), *x.stride(), *y.stride(), BLOCK=512)
    return out
