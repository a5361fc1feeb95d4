"""One lane for each element of the output, whose place it finds by division."""

import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, out_ptr, rows, n, s0, s1, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, tl.load(x_ptr + i % rows * s0 + i // rows * s1, i < n), i < n)


def launch_transpose(x):
    out = x.new_empty(x.shape[::-1])
    kernel[(triton.cdiv(x.numel(), 256),)](x, out, len(x), x.numel(), *x.stride(), 256)
    return out
