"""A port to Gluon."""

import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def kernel(x_ptr, out_ptr, n, s0, s1, BLOCK: gl.constexpr, LAYOUT: gl.constexpr):
    row, cols = gl.program_id(0), gl.arange(0, BLOCK, layout=LAYOUT)
    x = gl.load(x_ptr + row * s0 + cols * s1, mask=cols < n, other=-float("inf")).to(gl.float32)
    weights = gl.exp(x - gl.max(x, axis=0))
    gl.store(out_ptr + row * n + cols, weights / gl.sum(weights, axis=0), mask=cols < n)


def launch_softmax(x):
    out, block = x.new_empty(x.shape), triton.next_power_of_2(x.size(1))
    warps = min(max(block // 1024, 2), 16)
    layout = gl.BlockedLayout([16 // x.element_size()], [32], [warps], [0])
    kernel[(len(x),)](x, out, x.size(1), *x.stride(), block, layout, num_warps=warps)
    return out
