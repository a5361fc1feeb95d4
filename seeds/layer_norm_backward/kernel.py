"""The gradients of layer normalisation, from the mean and reciprocal deviation that the forward pass saved."""

import torch
import triton
import triton.language as tl


@triton.jit
def layer_norm_backward_kernel(
    dy_ptr,
    x_ptr,
    weight_ptr,
    mean_ptr,
    rstd_ptr,
    dx_ptr,
    dweight_ptr,
    dbias_ptr,
    locks_ptr,
    n_rows,
    n_cols,
    ROWS: tl.constexpr,
    GROUPS: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    # Each program handles ROWS rows, one after another, each in registers.
    pid = tl.program_id(axis=0)
    cols = tl.arange(0, BLOCK_SIZE)
    mask = cols < n_cols
    weight = tl.load(weight_ptr + cols, mask=mask, other=0.0)
    dweight = tl.zeros((BLOCK_SIZE,), dtype=tl.float32)
    dbias = tl.zeros((BLOCK_SIZE,), dtype=tl.float32)
    for row in range(pid * ROWS, tl.minimum((pid + 1) * ROWS, n_rows)):
        x = tl.load(x_ptr + row * n_cols + cols, mask=mask, other=0.0)
        dy = tl.load(dy_ptr + row * n_cols + cols, mask=mask, other=0.0).to(tl.float32)
        rstd = tl.load(rstd_ptr + row)
        x_hat = (x - tl.load(mean_ptr + row)) * rstd
        scaled = weight * dy
        projection = tl.sum(x_hat * scaled, axis=0) / n_cols
        centre = tl.sum(scaled, axis=0) / n_cols
        tl.store(dx_ptr + row * n_cols + cols, (scaled - x_hat * projection - centre) * rstd, mask=mask)
        dweight += dy * x_hat
        dbias += dy

    # The programs of a group share one row of partial sums.
    group = pid % GROUPS
    partials = group * n_cols + cols
    while tl.atomic_cas(locks_ptr + group, 0, 1) == 1:
        pass
    tl.store(dweight_ptr + partials, tl.load(dweight_ptr + partials, mask=mask) + dweight, mask=mask)
    tl.store(dbias_ptr + partials, tl.load(dbias_ptr + partials, mask=mask) + dbias, mask=mask)
    tl.debug_barrier()
    tl.atomic_xchg(locks_ptr + group, 0)


def launch_layer_norm_backward(
    dy: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, mean: torch.Tensor, rstd: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    dy = dy.contiguous()
    x = x.contiguous()
    n_rows, n_cols = x.shape
    rows_per_program, groups = 16, 32
    dx = torch.empty_like(x)
    partials = torch.zeros((2, groups, n_cols), dtype=torch.float32, device=x.device)
    locks = torch.zeros(groups, dtype=torch.int32, device=x.device)
    block_size = triton.next_power_of_2(n_cols)
    num_warps = min(max(block_size // 512, 2), 16)
    layer_norm_backward_kernel[(triton.cdiv(n_rows, rows_per_program),)](
        dy,
        x,
        weight,
        mean,
        rstd,
        dx,
        partials[0],
        partials[1],
        locks,
        n_rows,
        n_cols,
        ROWS=rows_per_program,
        GROUPS=groups,
        BLOCK_SIZE=block_size,
        num_warps=num_warps,
    )
    dweight, dbias = partials.sum(1).to(weight.dtype)
    return dx, dweight, dbias
