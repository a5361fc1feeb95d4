"""One lane for each element, which finds its partner in the other half."""

import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, cos_ptr, sin_ptr, out_ptr, n, length, heads, HALF: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    is_first = i % (2 * HALF) < HALF
    angle = i // (2 * HALF * heads) % length * HALF + i % HALF
    partner = tl.load(x_ptr + tl.where(is_first, i + HALF, i - HALF), i < n)
    turned = tl.where(is_first, -partner, partner) * tl.load(sin_ptr + angle, i < n)
    tl.store(out_ptr + i, tl.load(x_ptr + i, i < n) * tl.load(cos_ptr + angle, i < n) + turned, i < n)


def launch_rope(x, cos, sin):
    out = x.new_empty(x.shape)
    inputs = (each.contiguous() for each in (x, cos, sin))
    kernel[(triton.cdiv(x.numel(), 1024),)](*inputs, out, x.numel(), *x.shape[1:3], cos.size(1), 1024)
    return out
