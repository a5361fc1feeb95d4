"""Packs each value with its column into one integer, and finds the largest below the last, a tile at a time."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, values_ptr, indices_ptr, n, k, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    x_ptr += row * n
    last = tl.full((), 2**62, tl.int64)
    for rank in range(k):
        best = tl.full((), -(2**62), tl.int64)
        for start in range(0, n, BLOCK):
            cols = start + tl.arange(0, BLOCK)
            bits = tl.load(x_ptr + cols, cols < n).to(tl.float32).to(tl.int32, bitcast=True)
            keys = tl.where(bits < 0, -(bits & 0x7FFFFFFF), bits).to(tl.int64) * 65536 + (65535 - cols)
            best = tl.maximum(best, tl.max(tl.where((cols < n) & (keys < last), keys, -(2**62))))
        last, column = best, 65535 - (best & 65535)
        tl.store(indices_ptr + row * k + rank, column)
        tl.store(values_ptr + row * k + rank, tl.load(x_ptr + column))


def launch_topk(x, k):
    values, indices = x.new_empty(len(x), k), x.new_empty(len(x), k, dtype=torch.int64)
    kernel[(len(x),)](x.contiguous(), values, indices, x.shape[1], k, 2048)
    return values, indices
