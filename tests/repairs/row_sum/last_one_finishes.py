"""Each program leaves a partial sum, and the last to arrive adds them up. The counters are kept between calls."""

import torch
import triton
import triton.language as tl

COUNTERS = {}


@triton.jit
def kernel(x_ptr, part_ptr, count_ptr, out_ptr, n, s0, s1, BLOCK: tl.constexpr):
    row, piece, pieces = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    cols = piece * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * s0 + cols * s1, mask=cols < n, other=0.0)
    tl.store(part_ptr + row * pieces + piece, tl.sum(x.to(tl.float32)))
    if tl.atomic_add(count_ptr + row, 1) == pieces - 1:
        each = tl.arange(0, 32)
        tl.store(out_ptr + row, tl.sum(tl.load(part_ptr + row * pieces + each, mask=each < pieces, other=0.0)))
        tl.store(count_ptr + row, 0)


def launch_row_sum(x):
    m, n = x.shape
    if m not in COUNTERS:
        COUNTERS[m] = torch.zeros(m, dtype=torch.int32, device=x.device)
    parts = torch.empty(m, triton.cdiv(n, 1024), device=x.device)
    out = x.new_empty(m)
    kernel[tuple(parts.shape)](x, parts, COUNTERS[m], out, n, *x.stride(), BLOCK=1024)
    return out
