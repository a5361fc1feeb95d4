import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, r_ptr, w_ptr, out_ptr, total_ptr, n, eps, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    at, mask = tl.program_id(0) * n + i, i < n
    total = tl.load(x_ptr + at, mask, 0.0).to(tl.float32) + tl.load(r_ptr + at, mask, 0.0)
    mean = tl.sum(total) / n
    centred = tl.where(mask, total - mean, 0.0)
    variance = tl.sum(centred * centred) / n
    normed = (centred / tl.sqrt(variance + eps)).to(x_ptr.dtype.element_ty)
    tl.store(out_ptr + at, normed * (1 + tl.load(w_ptr + i, mask).to(tl.float32)), mask)
    tl.store(total_ptr + at, total, mask)


def launch_add_norm(x, residual, weight, eps):
    x, residual, weight = x.contiguous(), residual.contiguous(), weight.contiguous()
    out, total, n = torch.empty_like(x), torch.empty_like(x), len(weight)
    kernel[(len(x),)](x, residual, weight, out, total, n, eps, BLOCK=triton.next_power_of_2(n))
    return out, total
