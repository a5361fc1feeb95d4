"""Clamps its indices instead of masking, so several lanes store the same value to the last element."""

import torch
import triton
import triton.language as tl


@triton.jit(noinline=True)
def last_index(n):
    return n - 1


@triton.jit
def kernel(x_ptr, out_ptr, n, stride, BLOCK: tl.constexpr):
    i = tl.minimum(tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), last_index(tl.cast(n, tl.int32)))
    x = tl.load(x_ptr + i * stride)
    tl.store(out_ptr + i, tl.where(x > 0, x, 0))


@torch.inference_mode()
def launch_relu(x):
    out = torch.zeros(x.shape, dtype=x.dtype, device=0)
    kernel[(triton.cdiv(len(x), 128),)](x, out, len(x), x.stride(0), BLOCK=128)
    return out
