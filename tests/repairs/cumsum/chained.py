"""Each block waits for the running total of the one before it, which it finds in the order of tickets."""

import torch
import triton
import triton.language as tl


@triton.jit
def add(a, b):
    return a + b


@triton.jit
def kernel(x_ptr, out_ptr, ticket_ptr, ready_ptr, totals_ptr, n, blocks, s0, s1, BLOCK: tl.constexpr):
    ticket = tl.atomic_add(ticket_ptr, 1)
    row, cols = ticket // blocks, ticket % blocks * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * s0 + cols * s1, cols < n, 0.0).to(tl.float32)
    before = 0.0
    if ticket % blocks > 0:
        while tl.atomic_add(ready_ptr + ticket - 1, 0) == 0:
            pass
        before = tl.load(totals_ptr + ticket - 1)
    tl.store(totals_ptr + ticket, before + tl.sum(x))
    tl.atomic_xchg(ready_ptr + ticket, 1)
    tl.store(out_ptr + row * n + cols, before + tl.associative_scan(x, 0, add), cols < n)


def launch_cumsum(x):
    out, blocks = x.new_empty(x.shape), triton.cdiv(x.size(1), 2048)
    flags = torch.zeros(1 + len(x) * blocks, dtype=torch.int32, device=x.device)
    totals = torch.empty(len(x) * blocks, device=x.device)
    kernel[(len(totals),)](x, out, flags, flags[1:], totals, x.size(1), blocks, *x.stride(), 2048)
    return out
