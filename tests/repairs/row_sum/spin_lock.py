"""Two programs share a row, and take a lock to add their parts."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, out_ptr, lock_ptr, m, n, s0, s1, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    part = tl.zeros((ROWS,), tl.float32)
    for start in range(tl.program_id(1) * COLS, n, 2 * COLS):
        cols = start + tl.arange(0, COLS)
        inside = (rows[:, None] < m) & (cols[None, :] < n)
        part += tl.sum(tl.load(x_ptr + rows[:, None] * s0 + cols[None, :] * s1, inside, 0.0).to(tl.float32), 1)
    lock = lock_ptr + tl.program_id(0)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(out_ptr + rows, tl.load(out_ptr + rows, rows < m) + part, rows < m)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def launch_row_sum(x):
    m, n = x.shape
    out = torch.zeros(m, device=x.device)
    locks = torch.zeros(triton.cdiv(m, 16), dtype=torch.int32, device=x.device)
    kernel[(len(locks), 2)](x, out, locks, m, n, *x.stride(), ROWS=16, COLS=256)
    return out.to(x.dtype)
