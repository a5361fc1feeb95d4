"""A small kernel library. Its folders have the names of ours, which must not matter."""

import torch
import triton
import triton.language as tl
from grader.helpers import silu


@triton.jit
def gate_kernel(x_ptr, bias_ptr, out_ptr, n_cols, stride, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * stride + cols, mask=cols < n_cols)
    bias = tl.load(bias_ptr + cols, mask=cols < n_cols)
    tl.store(out_ptr + row * n_cols + cols, silu(x + bias), mask=cols < n_cols)


@triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})], key=["n"], reset_to_zero=["out_ptr"])
@triton.jit
def total_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out_ptr, tl.sum(tl.load(x_ptr + i, mask=i < n, other=0.0)))


@triton.jit
def unused_kernel(x_ptr, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(x_ptr + i, 0, mask=i < n)
    tl.store(x_ptr + n + i, 0, mask=i < n)  # pragma: no mutate


def gate(x, bias):
    out = torch.empty_like(x)
    gate_kernel[(len(x), triton.cdiv(x.shape[1], 64))](x, bias, out, x.shape[1], x.stride(0), BLOCK=64)
    return out


def total(x):
    x = x.contiguous()
    out = torch.zeros(1, device=x.device)
    total_kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, out, len(x))
    return out
