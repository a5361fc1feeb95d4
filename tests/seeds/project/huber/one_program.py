import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, y_ptr, scale_ptr, out_ptr, n, BLOCK: tl.constexpr):
    acc = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        d = tl.abs(tl.load(y_ptr + i, i < n, 0.0) - tl.load(x_ptr + i, i < n, 0.0) * tl.load(scale_ptr))
        near = tl.minimum(d, 1.0)
        acc += near * (d - near / 2)
    tl.store(out_ptr, tl.sum(acc) / n)


def launch_huber(x, y, scale):
    out = x.new_empty(())
    kernel[(1,)](x.contiguous(), y.contiguous(), scale, out, len(x), BLOCK=2048)
    return out
