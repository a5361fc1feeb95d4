"""One atomic for each element."""

import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, counts_ptr, n, stride, bins, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i * stride, i < n)
    tl.atomic_add(counts_ptr + x, 1, (i < n) & (x >= 0) & (x < bins), sem="relaxed")


def launch_histogram(x, n_bins):
    counts = x.new_zeros(n_bins)
    kernel[(triton.cdiv(len(x), 1024),)](x, counts, len(x), x.stride(0), n_bins, 1024)
    return counts
