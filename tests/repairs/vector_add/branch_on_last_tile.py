"""Only the last program uses a mask, and spare programs return early."""

import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, y_ptr, out_ptr, n, sx, sy, BLOCK: tl.constexpr):
    start = tl.program_id(0) * BLOCK
    if start >= n:
        return
    i = start + tl.arange(0, BLOCK)
    if start + BLOCK <= n:
        tl.store(out_ptr + i, tl.load(x_ptr + i * sx) + tl.load(y_ptr + i * sy))
    else:
        x = tl.load(x_ptr + i * sx, mask=i < n)
        tl.store(out_ptr + i, x + tl.load(y_ptr + i * sy, mask=i < n), mask=i < n)


def launch_add(x, y):
    out = x.new_empty(x.shape)
    kernel[(len(x) // 256 + 2,)](x, y, out, len(x), x.stride(0), y.stride(0), BLOCK=256)
    return out
