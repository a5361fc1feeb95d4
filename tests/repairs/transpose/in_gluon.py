"""A port to Gluon that converts between two layouts."""

import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def tile(layout: gl.constexpr):
    rows = gl.program_id(0) * 64 + gl.arange(0, 64, layout=gl.SliceLayout(1, layout))
    cols = gl.program_id(1) * 64 + gl.arange(0, 64, layout=gl.SliceLayout(0, layout))
    return rows[:, None], cols[None, :]


@gluon.jit
def kernel(x_ptr, out_ptr, m, n, s0, s1):
    across: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    down: gl.constexpr = gl.BlockedLayout([8, 1], [8, 4], [1, 4], [0, 1])
    rows, cols = tile(across)
    x = gl.load(x_ptr + rows * s0 + cols * s1, (rows < m) & (cols < n))
    rows, cols = tile(down)
    gl.store(out_ptr + cols * m + rows, gl.convert_layout(x, down), (rows < m) & (cols < n))


def launch_transpose(x):
    out = x.new_empty(x.shape[::-1])
    kernel[(triton.cdiv(x.size(0), 64), triton.cdiv(x.size(1), 64))](x, out, *x.shape, *x.stride())
    return out
