"""One `tl.argmax` over the whole row."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, out_ptr, n, s0, s1, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + tl.program_id(0) * s0 + cols * s1, cols < n, float("-inf"))
    tl.store(out_ptr + tl.program_id(0), tl.argmax(x, 0, tie_break_left=True))


def launch_argmax(x):
    out = x.new_empty(len(x), dtype=torch.long)
    kernel[(len(x),)](x, out, x.size(1), *x.stride(), triton.next_power_of_2(x.size(1)), num_warps=8)
    return out
