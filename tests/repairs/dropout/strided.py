"""Reads through the stride, with 64-bit counters and a scale from the host."""

import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, out_ptr, n, stride, p, scale, seed, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i * stride, i < n).to(tl.float32)
    tl.store(out_ptr + i, tl.where(tl.rand(seed, i) <= p, 0.0, x * scale), i < n)


def launch_dropout(x, p, seed):
    out = x.new_empty(len(x))
    kernel[(triton.cdiv(len(x), 512),)](x, out, len(x), x.stride(0), p, 1 / (1 - p), seed, 512)
    return out
