"""Adds one input into a copy of the other with atomics. The autotuner must restore the copy between its trials."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": 256}), triton.Config({"BLOCK": 1024})], key=["n"], restore_value=["out_ptr"])
@triton.jit
def kernel(out_ptr, y_ptr, n, sy, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out_ptr + i, tl.load(y_ptr + i * sy, mask=i < n).to(tl.float32), mask=i < n)


def launch_add(x, y):
    out = x.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
    kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](out, y, len(x), y.stride(0))
    return out.to(x.dtype)
