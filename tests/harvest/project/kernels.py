# Copyright (c) The authors of triton-mutate
"""A small library, for harvesting."""

import torch
import triton
import triton.language as tl


@triton.jit
def squared(x):
    return x * x


@triton.jit
def norm_kernel(x_ptr, w_ptr, out_ptr, n_cols, stride_row, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n_cols, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * stride_row + cols, mask=cols < n_cols, other=0.0).to(tl.float32)
        total += squared(x)
    scale = 1 / tl.sqrt(tl.sum(total, axis=0) / n_cols + eps)
    for start in range(0, n_cols, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * stride_row + cols, mask=cols < n_cols, other=0.0).to(tl.float32)
        w = tl.load(w_ptr + cols, mask=cols < n_cols, other=0.0).to(tl.float32)
        tl.store(out_ptr + row * n_cols + cols, x * scale * w, mask=cols < n_cols)


def norm(x, w, eps=1e-5):
    """Divide each row by its root mean square, and weigh its columns."""
    x, w = x.contiguous(), w.contiguous()
    out = torch.empty_like(x)
    norm_kernel[(len(x),)](x, w, out, x.shape[1], x.stride(0), eps, BLOCK=32)
    return out


@triton.jit
def add_rows_kernel(table_ptr, rows_ptr, index_ptr, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    values = tl.load(rows_ptr + row * width + cols, mask=cols < width)
    tl.atomic_add(table_ptr + tl.load(index_ptr + row) * width + cols, values, mask=cols < width)


def add_rows(table, rows, index):
    add_rows_kernel[(len(rows),)](table, rows, index, rows.shape[1], BLOCK=triton.next_power_of_2(rows.shape[1]))
    return table


@triton.jit
def product_kernel(a_ptr, b_ptr, out_ptr, rows, depth, BLOCK: tl.constexpr):
    offs_m, offs_n = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, depth, BLOCK):
        offs_k = start + tl.arange(0, BLOCK)
        a_mask = (offs_m[:, None] < rows) & (offs_k[None, :] < depth)
        a = tl.load(a_ptr + offs_m[:, None] * depth + offs_k[None, :], mask=a_mask, other=0.0)
        b = tl.load(b_ptr + offs_k[:, None] * BLOCK + offs_n[None, :], mask=offs_k[:, None] < depth, other=0.0)
        total += tl.dot(a, b)
    tl.store(out_ptr + offs_m[:, None] * BLOCK + offs_n[None, :], total, mask=offs_m[:, None] < rows)


def product(a, b):
    """`b` has 32 columns."""
    assert b.shape == (a.shape[1], 32)
    out = a.new_empty(len(a), 32)
    product_kernel[(triton.cdiv(len(a), 32),)](a.contiguous(), b.contiguous(), out, *a.shape, BLOCK=32)
    return out


@triton.jit
def overrun_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(out_ptr + offsets, tl.load(x_ptr + offsets), mask=offsets < n)


@triton.jit
def ticket_kernel(counter_ptr, out_ptr):
    tl.store(out_ptr + tl.program_id(0), tl.atomic_add(counter_ptr, 1))


@triton.jit
def clear_kernel(out_ptr, BLOCK: tl.constexpr):
    tl.store(out_ptr + tl.arange(0, BLOCK), 0.0)
