"""Layer normalisation of each row, with a learned scale and shift."""

import torch
import triton
import triton.language as tl


@triton.jit
def layer_norm_kernel(
    x_ptr, weight_ptr, bias_ptr, out_ptr, n_cols, stride_xm, stride_xn, stride_om, eps, BLOCK_SIZE: tl.constexpr
):
    # Each program keeps one row in registers.
    row = tl.program_id(axis=0)
    cols = tl.arange(0, BLOCK_SIZE)
    mask = cols < n_cols
    x = tl.load(x_ptr + row * stride_xm + cols * stride_xn, mask=mask, other=0.0).to(tl.float32)
    mean = tl.sum(x, axis=0) / n_cols
    centred = tl.where(mask, x - mean, 0.0)
    variance = tl.sum(centred * centred, axis=0) / n_cols
    rstd = 1.0 / tl.sqrt(variance + eps)
    weight = tl.load(weight_ptr + cols, mask=mask)
    bias = tl.load(bias_ptr + cols, mask=mask)
    tl.store(out_ptr + row * stride_om + cols, centred * rstd * weight + bias, mask=mask)


def launch_layer_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, eps: float) -> torch.Tensor:
    n_rows, n_cols = x.shape
    weight, bias = weight.contiguous(), bias.contiguous()
    out = torch.empty((n_rows, n_cols), dtype=x.dtype, device=x.device)
    block_size = triton.next_power_of_2(n_cols)
    num_warps = min(max(block_size // 1024, 2), 16)
    layer_norm_kernel[(n_rows,)](
        x,
        weight,
        bias,
        out,
        n_cols,
        x.stride(0),
        x.stride(1),
        out.stride(0),
        eps,
        BLOCK_SIZE=block_size,
        num_warps=num_warps,
    )
    return out
