import torch
import triton
import triton.language as tl


@triton.jit
def summed(x_ptr, r_ptr, i, n):
    at = tl.program_id(0) * n + i
    return tl.load(x_ptr + at, i < n, 0.0).to(tl.float32) + tl.load(r_ptr + at, i < n, 0.0).to(tl.float32)


@triton.jit
def kernel(x_ptr, r_ptr, w_ptr, out_ptr, total_ptr, n, stride_w, eps, BLOCK: tl.constexpr):
    lanes, mean, squares = tl.arange(0, BLOCK), 0.0, 0.0
    for start in range(0, n, BLOCK):
        mean += tl.sum(summed(x_ptr, r_ptr, start + lanes, n) / n)
    for start in range(0, n, BLOCK):
        centred = (summed(x_ptr, r_ptr, start + lanes, n) - mean) * (start + lanes < n)
        squares += tl.sum(centred * centred)
    scale = tl.rsqrt(squares / n + eps)
    for start in range(0, n, BLOCK):
        i = start + lanes
        total, weight = summed(x_ptr, r_ptr, i, n), tl.load(w_ptr + i * stride_w, i < n)
        normed = total * scale - mean * scale
        tl.store(out_ptr + tl.program_id(0) * n + i, normed + normed * weight, i < n)
        tl.store(total_ptr + tl.program_id(0) * n + i, total, i < n)


def launch_add_norm(x, residual, weight, eps):
    x, residual = x.contiguous(), residual.contiguous()
    out, total = torch.empty_like(x), torch.empty_like(x)
    kernel[(len(x),)](x, residual, weight, out, total, len(weight), weight.stride(0), eps, BLOCK=256)
    return out, total
