"""The launcher pads, so the kernel needs no mask. It is wrapped in an autograd function."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, y_ptr, out_ptr, ROWS: tl.constexpr, COLS: tl.constexpr):
    i = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]) * COLS + tl.arange(0, COLS)[None, :]
    tl.store(out_ptr + i, tl.fma(tl.load(x_ptr + i).to(tl.float32), tl.load(y_ptr + i).to(tl.float32), 0.0))


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, y):
        n = len(x)
        x, y = (torch.nn.functional.pad(each, (0, -n % 512)).contiguous() for each in (x, y))
        out = torch.empty_like(x)
        kernel[(len(x) // 512,)](x, y, out, 8, 64)
        return out[:n]


launch_mul = Product.apply
