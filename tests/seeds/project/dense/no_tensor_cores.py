import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, w_ptr, bias_ptr, out_ptr, n, k, sxm, sxk, swk, swn, sb, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    y = tl.load(bias_ptr + cols * sb, cols < n).to(tl.float32)
    for start in range(0, k, BLOCK):
        i = start + tl.arange(0, BLOCK)[:, None]
        x = tl.load(x_ptr + row * sxm + i * sxk, i < k, 0.0).to(tl.float32)
        y += tl.sum(x * tl.load(w_ptr + i * swk + cols[None, :] * swn, (i < k) & (cols[None, :] < n), 0.0), 0)
    tl.store(out_ptr + row * n + cols, y / (1 + tl.exp2(y * -1.4426950408889634)), cols < n)


def launch_dense(x, weight, bias):
    k, n = weight.shape
    out, strides = x.new_empty(len(x), n), (*x.stride(), *weight.stride(), *bias.stride())
    kernel[len(x), triton.cdiv(n, 32)](x, weight, bias, out, n, k, *strides, BLOCK=32)
    return out
