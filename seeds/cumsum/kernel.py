"""The running sum along each row of a matrix."""

import torch
import triton
import triton.language as tl


@triton.jit
def cumsum_kernel(x_ptr, out_ptr, n_cols, BLOCK_SIZE: tl.constexpr):
    # Each program walks along one row, and carries the total of the blocks behind it.
    row_start = tl.program_id(axis=0) * n_cols
    carry = tl.zeros((1,), dtype=tl.float32)
    for start in range(0, n_cols, BLOCK_SIZE):
        cols = start + tl.arange(0, BLOCK_SIZE)
        mask = cols < n_cols
        x = tl.load(x_ptr + row_start + cols, mask=mask).to(tl.float32)
        tl.store(out_ptr + row_start + cols, carry + tl.cumsum(x, axis=0), mask=mask)
        carry += tl.sum(x, axis=0)


def launch_cumsum(x: torch.Tensor) -> torch.Tensor:
    x = x.contiguous()
    n_rows, n_cols = x.shape
    out = torch.empty_like(x)
    cumsum_kernel[(n_rows,)](x, out, n_cols, BLOCK_SIZE=1024)
    return out
