"""A persistent kernel that sizes its grid from the registers that `warmup` reports, and works in base 2."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(out_ptr, x_ptr, m, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    for row in tl.range(tl.program_id(0), m, tl.num_programs(0)):
        x = tl.load(x_ptr + row * n + cols, mask=cols < n, other=-float("inf")).to(tl.float32)
        weights = tl.exp2((x - tl.max(x, 0)) * 1.4426950408889634)
        tl.store(out_ptr + row * n + cols, weights * (1.0 / tl.sum(weights, 0)), mask=cols < n)


def launch_softmax(x):
    x = x.contiguous()
    out = torch.empty_like(x)
    block = triton.next_power_of_2(x.size(1))
    properties = triton.runtime.driver.active.utils.get_device_properties(x.device.index)
    compiled = kernel.warmup(out, x, *x.shape, BLOCK=block, num_warps=8, grid=(1,))
    compiled._init_handles()
    occupancy = properties["max_num_regs"] // (compiled.n_regs * properties["warpSize"] * 8)
    compiled[(min(properties["multiprocessor_count"] * occupancy, len(x)), 1, 1)](out, x, *x.shape, block)
    return out
