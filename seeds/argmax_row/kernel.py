"""The position of the first largest element in each row of a matrix."""

import torch
import triton
import triton.language as tl


@triton.jit
def argmax_kernel(x_ptr, out_ptr, n_cols, stride_row, stride_col, BLOCK_SIZE: tl.constexpr):
    # Each program walks along one row. Each lane remembers the best that it has seen, and where.
    row = tl.program_id(axis=0)
    best = tl.full((BLOCK_SIZE,), -float("inf"), dtype=tl.float32)
    best_cols = tl.zeros((BLOCK_SIZE,), dtype=tl.int32)
    for start in range(0, n_cols, BLOCK_SIZE):
        cols = start + tl.arange(0, BLOCK_SIZE)
        x = tl.load(x_ptr + row * stride_row + cols * stride_col, mask=cols < n_cols, other=-float("inf"))
        better = x > best
        best_cols = tl.where(better, cols, best_cols)
        best = tl.where(better, x, best)
    winners = tl.where(best == tl.max(best, axis=0), best_cols, n_cols)
    tl.store(out_ptr + row, tl.min(winners, axis=0))


def launch_argmax(x: torch.Tensor) -> torch.Tensor:
    n_rows, n_cols = x.shape
    out = torch.empty(n_rows, dtype=torch.int64, device=x.device)
    argmax_kernel[(n_rows,)](x, out, n_cols, x.stride(0), x.stride(1), BLOCK_SIZE=1024)
    return out
