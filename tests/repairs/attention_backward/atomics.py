"""One pass over the scores, as in FlashAttention-2: scaled keys are rounded first, and dq is added up with atomics."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(
    do_ptr, q_ptr, k_ptr, v_ptr, o_ptr, lse_ptr, dq_ptr, dk_ptr, dv_ptr, S, scale, D: tl.constexpr, T: tl.constexpr
):
    head, first = tl.program_id(0), tl.program_id(1) * T
    cols, dims = first + tl.arange(0, T), tl.arange(0, D)
    here = (head * S + cols[:, None]) * D + dims[None, :]
    k, v = tl.load(k_ptr + here, cols[:, None] < S, 0.0), tl.load(v_ptr + here, cols[:, None] < S, 0.0)
    scaled = (k.to(tl.float32) * (scale * 1.4426950408889634)).to(k.dtype)
    dk, dv = tl.zeros((T, D), tl.float32), tl.zeros((T, D), tl.float32)
    for start in range(first, S, T):
        rows = start + tl.arange(0, T)
        there, mask = (head * S + rows[:, None]) * D + dims[None, :], rows[:, None] < S
        q, do = tl.load(q_ptr + there, mask, 0.0), tl.load(do_ptr + there, mask, 0.0)
        delta = tl.sum(do.to(tl.float32) * tl.load(o_ptr + there, mask, 0.0), 1)
        lse = tl.load(lse_ptr + head * S + rows, rows < S, float("inf")) * 1.4426950408889634
        scores = tl.where(cols[None, :] <= rows[:, None], tl.dot(q, tl.trans(scaled)), float("-inf"))
        p = tl.exp2(scores - lse[:, None])
        ds = (p * (tl.dot(do, tl.trans(v)) - delta[:, None]) * scale).to(q.dtype)
        dv = tl.dot(tl.trans(p.to(q.dtype)), do, dv)
        dk = tl.dot(tl.trans(ds), q, dk)
        tl.atomic_add(dq_ptr + there, tl.dot(ds, k), mask, sem="relaxed")
    tl.store(dk_ptr + here, dk, cols[:, None] < S)
    tl.store(dv_ptr + here, dv, cols[:, None] < S)


def launch_attention_backward(dout, q, k, v, out, lse):
    B, H, S, D = q.shape
    dq, dk, dv = q.new_zeros(q.shape, dtype=torch.float32), q.new_empty(q.shape), q.new_empty(q.shape)
    inputs = (tensor.contiguous() for tensor in (dout, q, k, v))
    kernel[(B * H, triton.cdiv(S, 64))](*inputs, out, lse, dq, dk, dv, S, D**-0.5, D, 64, num_stages=1)
    return dq.to(q.dtype), dk, dv
