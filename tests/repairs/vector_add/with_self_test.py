"""A whole program, as a model would write it: it ends by testing itself and printing a marker."""

import sys

import torch
import triton
import triton.language as tl

DEVICE = triton.runtime.driver.active.get_active_torch_device()


@triton.jit
def kernel(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, tl.load(x_ptr + i, i < n) + tl.load(y_ptr + i, i < n), i < n)


def launch_add(x, y):
    print(f"adding {x.shape} on {x.device}", x)
    out = torch.empty(x.shape, dtype=x.dtype, device="cuda")
    kernel[(triton.cdiv(len(x), 1024),)](x.contiguous(), y.contiguous(), out, len(x), BLOCK=1024)
    torch.cuda.synchronize()
    return out


torch.manual_seed(0)
a = torch.randn(1000, device=DEVICE)
b = torch.ones(1000).cuda()
error = (launch_add(a, b) - (a + b)).abs().max().item()
if error > 1e-6:
    sys.exit(1)
print("SPARKPROOF_TRITON_PASS")
