"""One kernel for each step, with a scratch buffer that the last one reads back in place."""

import torch
import triton
import triton.language as tl


@triton.jit
def larger(a, b):
    return tl.where(a > b, a, b)


@triton.jit
def row_max(x_ptr, top_ptr, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + tl.program_id(0) * n + cols, cols < n, float("-inf"))
    tl.store(top_ptr + tl.program_id(0), tl.reduce(x, 0, larger))


@triton.jit
def exponentiate(x_ptr, top_ptr, n, BLOCK: tl.constexpr):
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    ptrs = x_ptr + tl.program_id(0) * n + cols
    tl.store(ptrs, tl.exp(tl.load(ptrs, cols < n) - tl.load(top_ptr + tl.program_id(0))), cols < n)


@triton.jit
def normalize(x_ptr, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + tl.program_id(0) * n + cols, cols < n, 0.0)
    tl.store(x_ptr + tl.program_id(0) * n + cols, tl.div_rn(x, tl.sum(x)), cols < n)


def launch_softmax(x):
    m, n = x.shape
    work = torch.empty(m, n, device=x.device).copy_(x)
    top = work.new_empty(m)
    row_max[(m,)](work, top, n, triton.next_power_of_2(n))
    exponentiate[(m, triton.cdiv(n, 512))](work, top, n, 512)
    normalize[(m,)](work, n, triton.next_power_of_2(n))
    return work.type_as(x)
