"""A persistent grid with a `while` loop, and a launcher that asks the device how wide it is."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * BLOCK
    while start < n:
        i = start + tl.arange(0, BLOCK)
        total = tl.load(x_ptr + i, i < n) + tl.load(y_ptr + i, i < n)
        tl.store(out_ptr + i, total, i < n)
        start += tl.num_programs(0) * BLOCK


def launch_add(x, y):
    assert x.is_cuda and y.device.type == "cuda" and x.get_device() == 0
    x, y = x.contiguous(), y.contiguous()
    out = torch.empty_like(x)
    processors = torch.cuda.get_device_properties(x.device).multi_processor_count
    with torch.cuda.device(x.device):
        kernel[(min(processors, triton.cdiv(x.numel(), 512)),)](x, y, out, x.numel(), BLOCK=512)
    return out
