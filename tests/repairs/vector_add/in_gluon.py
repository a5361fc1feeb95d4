"""A port to Gluon, with the layout that Triton chooses: 16 bytes for each thread."""

import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def kernel(x_ptr, y_ptr, out_ptr, n, sx, sy, BLOCK: gl.constexpr, WIDTH: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([WIDTH], [32], [4], [0])
    i = gl.program_id(0) * BLOCK + gl.arange(0, BLOCK, layout=layout)
    gl.store(out_ptr + i, gl.load(x_ptr + i * sx, i < n) + gl.load(y_ptr + i * sy, i < n), i < n)


def launch_add(x, y):
    out = x.new_empty(len(x))
    kernel[(triton.cdiv(len(x), 1024),)](x, y, out, len(x), x.stride(0), y.stride(0), 1024, 16 // x.element_size())
    return out
