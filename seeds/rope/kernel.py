"""Rotary position embedding: element i of each head turns with element i + D/2, by an angle set by the position."""

import torch
import triton
import triton.language as tl


@triton.jit
def rope_kernel(
    x_ptr,
    cos_ptr,
    sin_ptr,
    out_ptr,
    seq_len,
    n_heads,
    half,
    stride_b,
    stride_s,
    stride_h,
    stride_d,
    BLOCK_H: tl.constexpr,
    BLOCK_D: tl.constexpr,
):
    # Each program handles BLOCK_H heads of one token.
    token = tl.program_id(axis=0)
    batch = token // seq_len
    position = token % seq_len
    heads = tl.program_id(axis=1) * BLOCK_H + tl.arange(0, BLOCK_H)
    dims = tl.arange(0, BLOCK_D)
    cos = tl.load(cos_ptr + position * half + dims, mask=dims < half)[None, :]
    sin = tl.load(sin_ptr + position * half + dims, mask=dims < half)[None, :]

    mask = (heads[:, None] < n_heads) & (dims[None, :] < half)
    head_ptrs = x_ptr + batch * stride_b + position * stride_s + heads[:, None] * stride_h
    first = tl.load(head_ptrs + dims[None, :] * stride_d, mask=mask)
    second = tl.load(head_ptrs + (dims[None, :] + half) * stride_d, mask=mask)
    out_ptrs = out_ptr + (token * n_heads + heads[:, None]) * 2 * half + dims[None, :]
    tl.store(out_ptrs, first * cos - second * sin, mask=mask)
    tl.store(out_ptrs + half, second * cos + first * sin, mask=mask)


def launch_rope(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    batch_size, seq_len, n_heads, _ = x.shape
    half = cos.shape[1]
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    grid = lambda meta: (batch_size * seq_len, triton.cdiv(n_heads, meta["BLOCK_H"]))
    rope_kernel[grid](
        x,
        cos.contiguous(),
        sin.contiguous(),
        out,
        seq_len,
        n_heads,
        half,
        x.stride(0),
        x.stride(1),
        x.stride(2),
        x.stride(3),
        BLOCK_H=16,
        BLOCK_D=triton.next_power_of_2(half),
    )
    return out
