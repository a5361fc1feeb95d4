"""Two passes over tiles, several rows at a time."""

import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, w_ptr, out_ptr, m, n, s0, s1, sw, eps, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    squares = tl.zeros((ROWS, COLS), tl.float32)
    for start in range(0, n, COLS):
        cols = start + tl.arange(0, COLS)[None, :]
        x = tl.load(x_ptr + rows * s0 + cols * s1, (rows < m) & (cols < n), 0.0).to(tl.float32)
        squares += x * x
    root = tl.sqrt(tl.sum(squares, 1, keep_dims=True) / n + eps)
    for start in range(0, n, COLS):
        cols = start + tl.arange(0, COLS)[None, :]
        x = tl.load(x_ptr + rows * s0 + cols * s1, (rows < m) & (cols < n))
        tl.store(out_ptr + rows * n + cols, x / root * tl.load(w_ptr + cols * sw, cols < n), (rows < m) & (cols < n))


def launch_rms_norm(x, weight, eps):
    out = x.new_empty(x.shape)
    kernel[(triton.cdiv(len(x), 2),)](x, weight, out, *x.shape, *x.stride(), weight.stride(0), eps, 2, 1024)
    return out
