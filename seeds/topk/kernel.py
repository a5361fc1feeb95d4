"""The k largest elements of each row of a matrix, in order, as when a router picks experts for each token."""

import torch
import triton
import triton.language as tl


@triton.jit
def topk_kernel(x_ptr, values_ptr, indices_ptr, n_cols, k, stride_row, stride_col, BLOCK_SIZE: tl.constexpr):
    # Each program holds one row in registers, and takes its largest element out k times.
    row = tl.program_id(axis=0)
    cols = tl.arange(0, BLOCK_SIZE)
    x = tl.load(x_ptr + row * stride_row + cols * stride_col, mask=cols < n_cols, other=-float("inf")).to(tl.float32)
    for rank in range(k):
        best = tl.max(x, axis=0)
        best_col = tl.min(tl.where(x == best, cols, n_cols), axis=0)
        tl.store(values_ptr + row * k + rank, best)
        tl.store(indices_ptr + row * k + rank, best_col)
        x = tl.where(cols == best_col, -float("inf"), x)


def launch_topk(x: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    n_rows, n_cols = x.shape
    values = torch.empty((n_rows, k), dtype=x.dtype, device=x.device)
    indices = torch.empty((n_rows, k), dtype=torch.int64, device=x.device)
    block_size = triton.next_power_of_2(n_cols)
    num_warps = min(max(block_size // 1024, 1), 16)
    topk_kernel[(n_rows,)](
        x, values, indices, n_cols, k, x.stride(0), x.stride(1), BLOCK_SIZE=block_size, num_warps=num_warps
    )
    return values, indices
