"""The gradients of causal attention. The weights are worked out again, block by block, from each row's log-sum-exp."""

import torch
import triton
import triton.language as tl


@triton.jit
def attention_dq_kernel(
    dout_ptr,
    q_ptr,
    k_ptr,
    v_ptr,
    out_ptr,
    lse_ptr,
    delta_ptr,
    dq_ptr,
    seq_len,
    scale,
    HEAD_DIM: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    # Each program owns BLOCK_M queries of one head, and walks over the keys that they see.
    pid = tl.program_id(axis=0)
    num_pid_m = tl.cdiv(seq_len, BLOCK_M)
    first_row = (pid // num_pid_m) * seq_len
    start_m = (pid % num_pid_m) * BLOCK_M
    offs_m = start_m + tl.arange(0, BLOCK_M)
    offs_d = tl.arange(0, HEAD_DIM)
    mask_m = offs_m < seq_len
    q_offsets = (first_row + offs_m[:, None]) * HEAD_DIM + offs_d[None, :]
    q = tl.load(q_ptr + q_offsets, mask=mask_m[:, None])
    dout = tl.load(dout_ptr + q_offsets, mask=mask_m[:, None])
    out = tl.load(out_ptr + q_offsets, mask=mask_m[:, None]).to(tl.float32)
    lse = tl.load(lse_ptr + first_row + offs_m, mask=mask_m)
    delta = tl.sum(out * dout, axis=1)
    tl.store(delta_ptr + first_row + offs_m, delta, mask=mask_m)  # the other kernel needs it too

    dq = tl.zeros((BLOCK_M, HEAD_DIM), dtype=tl.float32)
    for start_n in range(0, start_m + BLOCK_M, BLOCK_N):
        offs_n = start_n + tl.arange(0, BLOCK_N)
        kv_offsets = (first_row + offs_n[:, None]) * HEAD_DIM + offs_d[None, :]
        k = tl.load(k_ptr + kv_offsets, mask=offs_n[:, None] < seq_len, other=0.0)
        v = tl.load(v_ptr + kv_offsets, mask=offs_n[:, None] < seq_len, other=0.0)
        p = tl.exp(tl.dot(q, tl.trans(k)) * scale - lse[:, None])  # (BLOCK_M, BLOCK_N)
        p = tl.where(offs_m[:, None] >= offs_n[None, :], p, 0.0)
        ds = p * (tl.dot(dout, tl.trans(v)) - delta[:, None])
        dq += tl.dot(ds.to(k.dtype), k)
    tl.store(dq_ptr + q_offsets, dq * scale, mask=mask_m[:, None])


@triton.jit
def attention_dkdv_kernel(
    dout_ptr,
    q_ptr,
    k_ptr,
    v_ptr,
    lse_ptr,
    delta_ptr,
    dk_ptr,
    dv_ptr,
    seq_len,
    scale,
    HEAD_DIM: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    # Each program owns BLOCK_N keys of one head, and walks over the queries that see them. So no sum needs atomics.
    pid = tl.program_id(axis=0)
    num_pid_n = tl.cdiv(seq_len, BLOCK_N)
    first_row = (pid // num_pid_n) * seq_len
    start_n = (pid % num_pid_n) * BLOCK_N
    offs_n = start_n + tl.arange(0, BLOCK_N)
    offs_d = tl.arange(0, HEAD_DIM)
    mask_n = offs_n < seq_len
    kv_offsets = (first_row + offs_n[:, None]) * HEAD_DIM + offs_d[None, :]
    k = tl.load(k_ptr + kv_offsets, mask=mask_n[:, None])
    v = tl.load(v_ptr + kv_offsets, mask=mask_n[:, None])

    dk = tl.zeros((BLOCK_N, HEAD_DIM), dtype=tl.float32)
    dv = tl.zeros((BLOCK_N, HEAD_DIM), dtype=tl.float32)
    for start_m in range(start_n, seq_len, BLOCK_M):
        offs_m = start_m + tl.arange(0, BLOCK_M)
        mask_m = offs_m < seq_len
        q_offsets = (first_row + offs_m[:, None]) * HEAD_DIM + offs_d[None, :]
        q = tl.load(q_ptr + q_offsets, mask=mask_m[:, None], other=0.0)
        dout = tl.load(dout_ptr + q_offsets, mask=mask_m[:, None], other=0.0)
        lse = tl.load(lse_ptr + first_row + offs_m, mask=mask_m, other=0.0)
        delta = tl.load(delta_ptr + first_row + offs_m, mask=mask_m, other=0.0)
        p = tl.exp(tl.dot(k, tl.trans(q)) * scale - lse[None, :])  # transposed: (BLOCK_N, BLOCK_M)
        p = tl.where(offs_n[:, None] <= offs_m[None, :], p, 0.0)
        ds = p * (tl.dot(v, tl.trans(dout)) - delta[None, :])
        dv += tl.dot(p.to(dout.dtype), dout)
        dk += tl.dot(ds.to(q.dtype), q)
    tl.store(dk_ptr + kv_offsets, dk * scale, mask=mask_n[:, None])
    tl.store(dv_ptr + kv_offsets, dv, mask=mask_n[:, None])


def launch_attention_backward(
    dout: torch.Tensor, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor, lse: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    dout = dout.contiguous()
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    batch_size, n_heads, seq_len, head_dim = q.shape
    dq, dk, dv = torch.empty_like(q), torch.empty_like(k), torch.empty_like(v)
    delta = torch.empty(lse.shape, dtype=torch.float32, device=q.device)
    scale = head_dim**-0.5
    grid = lambda meta: (triton.cdiv(seq_len, meta["BLOCK_M"]) * n_heads * batch_size,)
    attention_dq_kernel[grid](
        dout, q, k, v, out, lse, delta, dq, seq_len, scale, HEAD_DIM=head_dim, BLOCK_M=64, BLOCK_N=32, num_stages=3
    )
    grid = lambda meta: (triton.cdiv(seq_len, meta["BLOCK_N"]) * n_heads * batch_size,)
    attention_dkdv_kernel[grid](
        dout, q, k, v, lse, delta, dk, dv, seq_len, scale, HEAD_DIM=head_dim, BLOCK_M=32, BLOCK_N=64, num_stages=3
    )
    return dq, dk, dv
