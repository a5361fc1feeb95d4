"""One program for each row, with atomics in place of a lock."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(dy_ptr, x_ptr, w_ptr, mean_ptr, rstd_ptr, dx_ptr, dw_ptr, db_ptr, n, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    dy = tl.load(dy_ptr + row * n + cols, cols < n, 0.0).to(tl.float32)
    rstd = tl.load(rstd_ptr + row)
    x_hat = tl.load(x_ptr + row * n + cols, cols < n, 0.0) * rstd - tl.load(mean_ptr + row) * rstd
    g = dy * tl.load(w_ptr + cols, cols < n, 0.0)
    tl.store(dx_ptr + row * n + cols, rstd / n * (n * g - x_hat * tl.sum(x_hat * g) - tl.sum(g)), cols < n)
    tl.atomic_add(dw_ptr + cols, dy * x_hat, cols < n, sem="relaxed")
    tl.atomic_add(db_ptr + cols, dy, cols < n, sem="relaxed")


def launch_layer_norm_backward(dy, x, weight, mean, rstd):
    dx, n = x.new_empty(x.shape), x.size(1)
    dw, db = torch.zeros(2, n, device=x.device)
    kernel[(len(x),)](dy.contiguous(), x.contiguous(), weight, mean, rstd, dx, dw, db, n, triton.next_power_of_2(n))
    return dx, dw.to(x.dtype), db.to(x.dtype)
