import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, y_ptr, scale_ptr, out_ptr, n, sx, sy, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    d = tl.abs(tl.load(x_ptr + i * sx, i < n, 0.0) * tl.load(scale_ptr) - tl.load(y_ptr + i * sy, i < n, 0.0))
    tl.atomic_add(out_ptr, tl.sum(tl.where(d < 1, 0.5 * d * d, d - 0.5)) / n)


def launch_huber(x, y, scale):
    out = torch.zeros((), device=x.device)
    kernel[(triton.cdiv(len(x), 1024),)](x, y, scale, out, len(x), x.stride(0), y.stride(0), BLOCK=1024)
    return out
