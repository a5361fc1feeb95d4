import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, w_ptr, bias_ptr, out_ptr, m, n, k, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    acc = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + rows * k + i[None, :], (rows < m) & (i[None, :] < k), 0.0)
        w = tl.load(w_ptr + i[:, None] * n + cols, (i[:, None] < k) & (cols < n), 0.0)
        acc += tl.dot(x, w)
    y = acc.to(tl.float32) + tl.load(bias_ptr + cols, cols < n)
    tl.store(out_ptr + rows * n + cols, y * tl.sigmoid(y), (rows < m) & (cols < n))


def launch_dense(x, weight, bias):
    x, weight, bias = x.contiguous(), weight.contiguous(), bias.contiguous()
    m, (k, n) = len(x), weight.shape
    out = x.new_empty(m, n)
    kernel[triton.cdiv(m, 64), triton.cdiv(n, 64)](x, weight, bias, out, m, n, k, BLOCK=64)
    return out
