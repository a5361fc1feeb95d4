"""Causal attention that never stores the scores. Groups of query heads share keys, and sequences differ in length."""

import torch
import triton
import triton.language as tl


@triton.autotune(
    configs=[
        triton.Config({"BLOCK_M": 128, "BLOCK_N": 64}, num_warps=8, num_stages=3),
        triton.Config({"BLOCK_M": 64, "BLOCK_N": 64}, num_warps=4, num_stages=3),
    ],
    key=["HEAD_DIM"],
)
@triton.jit
def attention_kernel(
    q_ptr,
    k_ptr,
    v_ptr,
    lengths_ptr,
    out_ptr,
    n_heads,
    n_kv_heads,
    seq_len,
    scale,
    HEAD_DIM: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    # Each program handles BLOCK_M queries of one head. The grid has one axis, since the others end at 65,535.
    pid = tl.program_id(axis=0)
    num_pid_m = tl.cdiv(seq_len, BLOCK_M)
    start_m = (pid % num_pid_m) * BLOCK_M
    head = (pid // num_pid_m) % n_heads
    batch = (pid // num_pid_m) // n_heads
    kv_head = head // (n_heads // n_kv_heads)
    length = tl.load(lengths_ptr + batch)
    q_start = (batch * n_heads + head) * seq_len * HEAD_DIM
    kv_start = (batch * n_kv_heads + kv_head) * seq_len * HEAD_DIM

    offs_m = start_m + tl.arange(0, BLOCK_M)
    offs_d = tl.arange(0, HEAD_DIM)
    q_offsets = q_start + offs_m[:, None] * HEAD_DIM + offs_d[None, :]
    q = tl.load(q_ptr + q_offsets, mask=offs_m[:, None] < length, other=0.0)

    # The softmax is built up block by block, for each query.
    top = tl.full((BLOCK_M,), -float("inf"), dtype=tl.float32)
    total = tl.zeros((BLOCK_M,), dtype=tl.float32)
    acc = tl.zeros((BLOCK_M, HEAD_DIM), dtype=tl.float32)
    for start_n in range(0, tl.minimum(start_m + BLOCK_M, length), BLOCK_N):
        offs_n = start_n + tl.arange(0, BLOCK_N)
        kv_offsets = kv_start + offs_n[:, None] * HEAD_DIM + offs_d[None, :]
        k = tl.load(k_ptr + kv_offsets, mask=offs_n[:, None] < length, other=0.0)
        v = tl.load(v_ptr + kv_offsets, mask=offs_n[:, None] < length, other=0.0)
        scores = tl.dot(q, tl.trans(k)) * scale  # (BLOCK_M, BLOCK_N)
        scores = tl.where(offs_m[:, None] >= offs_n[None, :], scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, axis=1))
        weights = tl.exp2(scores - new_top[:, None])
        shrink = tl.exp2(top - new_top)
        total = total * shrink + tl.sum(weights, axis=1)
        acc = acc * shrink[:, None] + tl.dot(weights.to(v.dtype), v)
        top = new_top

    out = tl.where(offs_m[:, None] < length, acc / total[:, None], 0.0)
    tl.store(out_ptr + q_offsets, out, mask=offs_m[:, None] < seq_len)


def launch_flash_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    batch_size, n_heads, seq_len, head_dim = q.shape
    n_kv_heads = k.shape[1]
    out = torch.empty_like(q)
    scale = 1.4426950408889634 / head_dim**0.5  # exp(x) is exp2(x * log2(e))
    grid = lambda meta: (triton.cdiv(seq_len, meta["BLOCK_M"]) * n_heads * batch_size,)
    attention_kernel[grid](q, k, v, lengths, out, n_heads, n_kv_heads, seq_len, scale, HEAD_DIM=head_dim)
    return out
