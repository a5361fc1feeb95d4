"""Gated linear attention by chunks: within a chunk it is masked attention, and a state sums up all earlier chunks."""

import torch
import triton
import triton.language as tl


@triton.jit
def linear_attention_kernel(
    q_ptr,
    k_ptr,
    v_ptr,
    gates_ptr,
    out_ptr,
    state_ptr,
    seq_len,
    scale,
    KEY_DIM: tl.constexpr,
    VALUE_DIM: tl.constexpr,
    CHUNK: tl.constexpr,
    BLOCK_V: tl.constexpr,
):
    # Each program walks along one head's sequence, and keeps BLOCK_V columns of its state in registers.
    head = tl.program_id(axis=0)
    offs_v = tl.program_id(axis=1) * BLOCK_V + tl.arange(0, BLOCK_V)
    offs_k = tl.arange(0, KEY_DIM)
    offs_t = tl.arange(0, CHUNK)
    state = tl.zeros((KEY_DIM, BLOCK_V), dtype=tl.float32)
    for start in range(0, seq_len, CHUNK):
        rows = head * seq_len + start + offs_t
        mask = start + offs_t < seq_len
        qk_offsets = rows[:, None] * KEY_DIM + offs_k[None, :]
        v_offsets = rows[:, None] * VALUE_DIM + offs_v[None, :]
        q = tl.load(q_ptr + qk_offsets, mask=mask[:, None])
        k = tl.load(k_ptr + qk_offsets, mask=mask[:, None], other=0.0)
        v = tl.load(v_ptr + v_offsets, mask=mask[:, None], other=0.0)
        gates = tl.load(gates_ptr + rows, mask=mask, other=0.0)

        # The logs of how much has decayed since the chunk began: at each token, and at its end.
        so_far = tl.cumsum(gates, axis=0)
        total = tl.sum(gates, axis=0)
        decay = tl.where(offs_t[:, None] >= offs_t[None, :], tl.exp(so_far[:, None] - so_far[None, :]), 0.0)
        scores = tl.dot(q, tl.trans(k)) * decay  # (CHUNK, CHUNK)
        out = tl.dot(q, state.to(q.dtype)) * tl.exp(so_far)[:, None]
        out += tl.dot(scores.to(v.dtype), v)
        tl.store(out_ptr + v_offsets, out * scale, mask=mask[:, None])

        decayed = v * tl.exp(total - so_far)[:, None]
        state = state * tl.exp(total) + tl.dot(tl.trans(k), decayed.to(k.dtype))

    tl.store(state_ptr + (head * KEY_DIM + offs_k[:, None]) * VALUE_DIM + offs_v[None, :], state)


def launch_linear_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, gates: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    gates = gates.contiguous()
    batch_size, n_heads, seq_len, key_dim = q.shape
    value_dim = v.shape[3]
    out = torch.empty_like(v)
    state = torch.empty((batch_size, n_heads, key_dim, value_dim), dtype=torch.float32, device=q.device)
    block_v = min(value_dim, 64)
    linear_attention_kernel[(batch_size * n_heads, value_dim // block_v)](
        q,
        k,
        v,
        gates,
        out,
        state,
        seq_len,
        key_dim**-0.5,
        KEY_DIM=key_dim,
        VALUE_DIM=value_dim,
        CHUNK=64,
        BLOCK_V=block_v,
        num_warps=4,
        num_stages=2,
    )
    return out, state
