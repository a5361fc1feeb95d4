"""Welford's algorithm, as a reduction of three values."""

import triton
import triton.language as tl


@triton.jit
def merge(mean_a, spread_a, count_a, mean_b, spread_b, count_b):
    count, step = count_a + count_b, mean_b - mean_a
    share = tl.where(count == 0, 0.0, count_b / count)
    return mean_a + step * share, spread_a + spread_b + step * step * count_a * share, count


@triton.jit
def kernel(x_ptr, w_ptr, b_ptr, out_ptr, n, eps, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + tl.program_id(0) * n + cols, cols < n, 0.0).to(tl.float32)
    mean, spread, count = tl.reduce((x, tl.zeros_like(x), (cols < n).to(tl.float32)), 0, merge)
    out = (x - mean) * tl.rsqrt(spread / count + eps) * tl.load(w_ptr + cols, cols < n)
    tl.store(out_ptr + tl.program_id(0) * n + cols, out + tl.load(b_ptr + cols, cols < n), cols < n)


def launch_layer_norm(x, weight, bias, eps):
    out, n = x.new_empty(x.shape), x.size(1)
    inputs = (each.contiguous() for each in (x, weight, bias))
    kernel[(len(x),)](*inputs, out, n, eps, triton.next_power_of_2(n), num_warps=16)
    return out
