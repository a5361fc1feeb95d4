import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, gate_ptr, out_ptr, n, cap, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x, gate = tl.load(x_ptr + i, mask=i < n), tl.load(gate_ptr + i, mask=i < n)
    soft = tl.where(gate > 20, gate, tl.log(1 + tl.exp(gate)))
    tl.store(out_ptr + i, cap * (2 * tl.sigmoid(2 * x / cap) - 1) * soft, mask=i < n)


def launch_soft_cap(x, gate, cap):
    x, gate = x.contiguous(), gate.contiguous()
    out = torch.empty_like(x)
    kernel[(triton.cdiv(x.numel(), 1024),)](x, gate, out, x.numel(), cap, BLOCK=1024)
    return out
