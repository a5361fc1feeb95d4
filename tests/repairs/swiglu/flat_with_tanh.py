"""Treats the matrices as flat, and makes the sigmoid from tanh."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def kernel(gate_ptr, up_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(gate_ptr + i, i < n).to(tl.float32)
    tl.store(out_ptr + i, gate * (0.5 + 0.5 * libdevice.tanh(0.5 * gate)) * tl.load(up_ptr + i, i < n), i < n)


def launch_swiglu(gate, up):
    out = gate.new_empty(gate.shape)
    kernel[(triton.cdiv(out.numel(), 1024),)](gate.contiguous(), up.contiguous(), out, out.numel(), 1024)
    return out
