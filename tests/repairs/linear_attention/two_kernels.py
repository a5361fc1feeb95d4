"""As in flash-linear-attention: one kernel stores the state before each chunk, and another does all chunks at once."""

import torch
import triton
import triton.language as tl


@triton.jit
def chunk(ptr, head, first, S, D: tl.constexpr, C: tl.constexpr):
    return tl.load(
        ptr + (head * S + first + tl.arange(0, C)[:, None]) * D + tl.arange(0, D)[None, :],
        first + tl.arange(0, C)[:, None] < S,
        0.0,
    )


@triton.jit
def states(k_ptr, v_ptr, g_ptr, h_ptr, last_ptr, S, DK: tl.constexpr, DV: tl.constexpr, C: tl.constexpr):
    head, within = tl.program_id(0), tl.arange(0, DK)[:, None] * DV + tl.arange(0, DV)[None, :]
    h = tl.zeros((DK, DV), tl.float32)
    for first in range(0, S, C):
        tl.store(h_ptr + (head * tl.cdiv(S, C) + first // C).to(tl.int64) * DK * DV + within, h)
        g = tl.load(g_ptr + head * S + first + tl.arange(0, C), first + tl.arange(0, C) < S, 0.0)
        k = chunk(k_ptr, head, first, S, DK, C) * tl.exp(tl.sum(g) - tl.cumsum(g))[:, None]
        h = tl.dot(tl.trans(k.to(tl.bfloat16)), chunk(v_ptr, head, first, S, DV, C), h * tl.exp(tl.sum(g)))
    tl.store(last_ptr + head * DK * DV + within, h)


@triton.jit
def outputs(q_ptr, k_ptr, v_ptr, g_ptr, h_ptr, o_ptr, S, scale, DK: tl.constexpr, DV: tl.constexpr, C: tl.constexpr):
    head, first = tl.program_id(0) // tl.cdiv(S, C), tl.program_id(0) % tl.cdiv(S, C) * C
    t, cols = tl.arange(0, C), tl.arange(0, DV)[None, :]
    h = tl.load(h_ptr + tl.program_id(0).to(tl.int64) * DK * DV + tl.arange(0, DK)[:, None] * DV + cols)
    q = (chunk(q_ptr, head, first, S, DK, C) * scale).to(tl.bfloat16)
    g = tl.cumsum(tl.load(g_ptr + head * S + first + t, first + t < S, 0.0))
    scores = tl.dot(q, tl.trans(chunk(k_ptr, head, first, S, DK, C)))
    scores *= tl.exp(tl.where(t[:, None] >= t[None, :], g[:, None] - g[None, :], float("-inf")))
    o = tl.dot((q * tl.exp(g)[:, None]).to(tl.bfloat16), h)
    o = tl.dot(scores.to(tl.bfloat16), chunk(v_ptr, head, first, S, DV, C), o)
    tl.store(o_ptr + (head * S + first + t[:, None]) * DV + cols, o, first + t[:, None] < S)


def launch_linear_attention(q, k, v, gates):
    q, k, v, gates = (tensor.contiguous() for tensor in (q, k, v, gates))
    (B, H, S, DK), DV = q.shape, v.shape[-1]
    chunks = B * H * triton.cdiv(S, 32)
    h, last, o = q.new_empty(chunks, DK, DV), gates.new_empty(B, H, DK, DV), torch.empty_like(v)
    states[(B * H,)](k, v, gates, h, last, S, DK, DV, 32, num_warps=8)
    outputs[(chunks,)](q, k, v, gates, h, o, S, DK**-0.5, DK, DV, 32)
    return o, last
