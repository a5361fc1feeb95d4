"""Several programs share a row and add their parts atomically."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": 256}), triton.Config({"BLOCK": 2048})], key=["n"], reset_to_zero=["out_ptr"])
@triton.jit
def kernel(x_ptr, out_ptr, n, s0, s1, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * s0 + cols * s1, mask=cols < n, other=0).to(tl.float32)
    tl.atomic_add(out_ptr + row, tl.sum(x), sem="relaxed")


def launch_row_sum(x):
    out = torch.zeros(len(x), device=x.device)
    kernel[lambda meta: (len(x), triton.cdiv(x.size(1), meta["BLOCK"]))](x, out, x.size(1), *x.stride())
    return out.to(x.dtype)
