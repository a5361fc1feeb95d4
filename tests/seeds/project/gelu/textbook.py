import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, out_ptr, n, stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i * stride, mask=i < n).to(tl.float32)
    tl.store(out_ptr + i, 0.5 * x * (1 + tl.erf(x * 0.7071067811865476)), mask=i < n)


def launch_gelu(x):
    out = torch.empty(len(x), dtype=x.dtype, device=x.device)
    kernel[(triton.cdiv(len(x), 1024),)](x, out, len(x), x.stride(0), BLOCK=1024)
    return out
