"""The branch-free form, with libdevice."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, i < n).to(tl.float32)
    tl.store(out_ptr + i, tl.maximum(x, 0) + libdevice.log1p(tl.exp(-tl.abs(x))), i < n)


def launch_softplus(x):
    out = x.new_empty(len(x))
    kernel[(triton.cdiv(len(x), 2048),)](x.contiguous(), out, len(x), 2048)
    return out
