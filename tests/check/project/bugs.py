"""Kernels with latent bugs that their tests miss, and one that is right."""

import torch
import triton
import triton.language as tl


@triton.jit
def scale_kernel(x_ptr, weight_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * n_cols + cols, mask=cols < n_cols)
    weight = tl.load(weight_ptr + cols)  # out_of_bounds
    tl.store(out_ptr + row * n_cols + cols, x * weight, mask=cols < n_cols)


def scale(x, weight):
    x, out = x.contiguous(), x.new_empty(x.shape)
    scale_kernel[(len(x),)](x, weight.contiguous(), out, x.shape[1], BLOCK=triton.next_power_of_2(x.shape[1]))
    return out


@triton.jit
def double_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, 2 * tl.load(x_ptr + i, mask=i < n), mask=i < n)  # uninitialized


def double(x):
    x, out = x.contiguous(), x.new_empty(x.shape)
    double_kernel[(max(x.numel() // 64, 1),)](x, out, x.numel(), BLOCK=64)
    return out


@triton.jit
def softmax_kernel(x_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * n_cols + cols, mask=cols < n_cols, other=-float("inf"))  # layout
    weights = tl.exp(x.to(tl.float32))
    tl.store(out_ptr + row * n_cols + cols, weights / tl.sum(weights), mask=cols < n_cols)  # nan


def softmax(x):
    out = x.new_empty(x.shape)
    softmax_kernel[(len(x),)](x, out, x.shape[1], BLOCK=triton.next_power_of_2(x.shape[1]))
    return out


class Remembering(triton.KernelInterface):
    """As FlagGems does, it asks the autotuner only once for each size."""

    def __init__(self, fn):
        self.fn, self.cache = fn, {}

    def run(self, *args, **kwargs):
        if args[-1] in self.cache:
            return self.fn.fn.run(*args, **kwargs, **self.cache[args[-1]])
        self.fn.run(*args, **kwargs)
        self.cache[args[-1]] = self.fn.best_config.kwargs


@Remembering
@triton.autotune([triton.Config({"BLOCK": 256}), triton.Config({"BLOCK": 16})], key=[])
@triton.jit
def row_sum_kernel(x_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * n_cols + cols, mask=cols < n_cols)  # undefined_lane
    tl.store(out_ptr + row, tl.sum(x.to(tl.float32)))  # config, test_failure


def row_sum(x):
    out = x.new_empty(len(x))
    row_sum_kernel[(len(x),)](x.contiguous(), out, x.shape[1])
    return out


@triton.autotune([triton.Config({}, num_warps=2), triton.Config({}, num_warps=4)], key=[])
@triton.jit
def count_kernel(counts_ptr):
    place = counts_ptr + tl.program_id(0)
    tl.store(place, tl.load(place) + 1)  # autotuning


def count(counts):
    counts = counts.clone(memory_format=torch.contiguous_format)
    count_kernel[(counts.numel(),)](counts)
    return counts


@triton.jit
def cube_kernel(x_ptr, grad_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, mask=i < n)
    if grad_ptr is None:
        tl.store(out_ptr + i, x * x * x, mask=i < n)
    else:
        tl.store(out_ptr + i, 2 * x * x * tl.load(grad_ptr + i, mask=i < n), mask=i < n)  # gradient


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.x, out = x.contiguous(), x.new_empty(x.shape)
        cube_kernel[(triton.cdiv(x.numel(), 64),)](ctx.x, None, out, x.numel(), BLOCK=64)
        return out

    @staticmethod
    def backward(ctx, grad):
        out = torch.empty_like(ctx.x)
        cube_kernel[(triton.cdiv(out.numel(), 64),)](ctx.x, grad.contiguous(), out, out.numel(), BLOCK=64)
        return out


@triton.jit
def lookup_kernel(table_ptr, index_ptr, out_ptr, width, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(table_ptr + tl.load(index_ptr + row) * width + cols, mask=cols < width)
    tl.store(out_ptr + row * width + cols, values, mask=cols < width)


def lookup(table, index):
    if table.shape[1] % 2:
        raise ValueError("the width must be even")
    out = table.new_empty(len(index), table.shape[1])
    block = triton.next_power_of_2(table.shape[1])
    lookup_kernel[(len(index),)](table.contiguous(), index.contiguous(), out, table.shape[1], BLOCK=block)
    return out
