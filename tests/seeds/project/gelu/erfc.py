import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + i, mask=i < n).to(tl.float32)
        tl.store(out_ptr + i, x * libdevice.erfc(-x / tl.sqrt(2.0)) / 2, mask=i < n)


def launch_gelu(x):
    x = x.contiguous()
    out = torch.empty_like(x)
    kernel[(min(triton.cdiv(len(x), 512), 264),)](x, out, len(x), BLOCK=512)
    return out
