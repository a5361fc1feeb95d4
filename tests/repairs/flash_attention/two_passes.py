"""Scales and rounds the queries first, finds each normaliser in one pass, and weights the values in another."""

import triton
import triton.language as tl


@triton.jit
def scores(q, k_ptr, rows, start, length, D: tl.constexpr, TILE: tl.constexpr):
    cols = start + tl.arange(0, TILE)
    k = tl.load(k_ptr + cols[None, :] * D + tl.arange(0, D)[:, None], cols[None, :] < length, 0.0)
    return tl.where(cols[None, :] <= rows[:, None], tl.dot(q, k), float("-inf"))


@triton.jit
def kernel(q_ptr, k_ptr, v_ptr, lengths_ptr, out_ptr, H, group, S, scale, D: tl.constexpr, TILE: tl.constexpr):
    head, first = tl.program_id(0), tl.program_id(1) * TILE
    length = tl.load(lengths_ptr + head // H)
    if first >= length:
        return
    rows, dims = first + tl.arange(0, TILE), tl.arange(0, D)
    k_ptr += head // group * S * D
    v_ptr += head // group * S * D
    offsets = (head * S + rows[:, None]) * D + dims[None, :]
    q = (tl.load(q_ptr + offsets, rows[:, None] < length, 0.0) * scale).to(q_ptr.dtype.element_ty)
    top, total = tl.full((TILE,), float("-inf"), tl.float32), tl.zeros((TILE,), tl.float32)
    for start in range(0, first + 1, TILE):
        s = scores(q, k_ptr, rows, start, length, D, TILE)
        new_top = tl.maximum(top, tl.max(s, 1))
        total, top = total * tl.exp(top - new_top) + tl.sum(tl.exp(s - new_top[:, None]), 1), new_top
    acc = tl.zeros((TILE, D), tl.float32)
    for start in range(0, first + 1, TILE):
        cols = start + tl.arange(0, TILE)
        v = tl.load(v_ptr + cols[:, None] * D + dims[None, :], cols[:, None] < length, 0.0)
        weights = tl.exp(scores(q, k_ptr, rows, start, length, D, TILE) - top[:, None]) / total[:, None]
        acc = tl.dot(weights.to(v.dtype), v, acc)
    tl.store(out_ptr + offsets, acc, rows[:, None] < length)


def launch_flash_attention(q, k, v, lengths):
    B, H, S, D = q.shape
    out = q.new_zeros(q.shape)
    inputs = (each.contiguous() for each in (q, k, v))
    kernel[(B * H, triton.cdiv(S, 64))](*inputs, lengths, out, H, H // k.size(1), S, D**-0.5, D, 64)
    return out
