import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def kernel(x_ptr, gate_ptr, out_ptr, n, sxm, sxn, sgm, sgn, cap, inverse, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x, gate = tl.load(x_ptr + row * sxm + i * sxn, i < n), tl.load(gate_ptr + row * sgm + i * sgn, i < n)
    soft = tl.maximum(gate, 0) + libdevice.log1p(tl.exp(-tl.abs(gate)))
    tl.store(out_ptr + row * n + i, libdevice.tanh(x * inverse) * (soft * cap), i < n)


def launch_soft_cap(x, gate, cap):
    out, (m, n) = torch.empty(x.shape, device=x.device), x.shape
    kernel[m, triton.cdiv(n, 256)](x, gate, out, n, *x.stride(), *gate.stride(), cap, 1 / cap, BLOCK=256)
    return out
