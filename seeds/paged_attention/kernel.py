"""One step of decoding: each sequence's new query attends to keys and values that lie in scattered pages."""

import torch
import triton
import triton.language as tl


@triton.jit
def paged_attention_kernel(
    q_ptr,
    k_ptr,
    v_ptr,
    table_ptr,
    lengths_ptr,
    out_ptr,
    batch_size,
    n_heads,
    group_size,
    stride_table,
    stride_page,
    stride_slot,
    stride_head,
    scale,
    PAGE_SIZE: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    BLOCK_H: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    # Each program handles the query heads that share one key head, as the rows of one tile.
    pid = tl.program_id(axis=0)
    batch = pid % batch_size
    kv_head = pid // batch_size
    length = tl.load(lengths_ptr + batch)
    offs_h = tl.arange(0, BLOCK_H)
    offs_d = tl.arange(0, HEAD_DIM)
    q_offsets = (batch * n_heads + kv_head * group_size + offs_h[:, None]) * HEAD_DIM + offs_d[None, :]
    q = tl.load(q_ptr + q_offsets, mask=offs_h[:, None] < group_size, other=0.0)

    # The softmax is built up block by block, for each head.
    top = tl.full((BLOCK_H,), -float("inf"), dtype=tl.float32)
    total = tl.zeros((BLOCK_H,), dtype=tl.float32)
    acc = tl.zeros((BLOCK_H, HEAD_DIM), dtype=tl.float32)
    for start in range(0, length, BLOCK_N):
        tokens = start + tl.arange(0, BLOCK_N)
        mask = tokens < length
        pages = tl.load(table_ptr + batch * stride_table + tokens // PAGE_SIZE, mask=mask).to(tl.int64)
        rows = pages * stride_page + (tokens % PAGE_SIZE) * stride_slot + kv_head * stride_head
        k = tl.load(k_ptr + rows[:, None] + offs_d[None, :], mask=mask[:, None], other=0.0)
        v = tl.load(v_ptr + rows[:, None] + offs_d[None, :], mask=mask[:, None], other=0.0)
        scores = tl.dot(q, tl.trans(k)) * scale  # (BLOCK_H, BLOCK_N)
        scores = tl.where(mask[None, :], scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, axis=1))
        weights = tl.exp(scores - new_top[:, None])
        shrink = tl.exp(top - new_top)
        total = total * shrink + tl.sum(weights, axis=1)
        acc = acc * shrink[:, None] + tl.dot(weights.to(v.dtype), v)
        top = new_top

    tl.store(out_ptr + q_offsets, acc / total[:, None], mask=offs_h[:, None] < group_size)


def launch_paged_attention(
    q: torch.Tensor, k_cache: torch.Tensor, v_cache: torch.Tensor, table: torch.Tensor, lengths: torch.Tensor
) -> torch.Tensor:
    q = q.contiguous()
    batch_size, n_heads, head_dim = q.shape
    _, page_size, n_kv_heads, _ = k_cache.shape
    out = torch.empty_like(q)
    paged_attention_kernel[(batch_size * n_kv_heads,)](
        q,
        k_cache,
        v_cache,
        table,
        lengths,
        out,
        batch_size,
        n_heads,
        n_heads // n_kv_heads,
        table.stride(0),
        k_cache.stride(0),
        k_cache.stride(1),
        k_cache.stride(2),
        head_dim**-0.5,
        PAGE_SIZE=page_size,
        HEAD_DIM=head_dim,
        BLOCK_H=16,
        BLOCK_N=64,
    )
    return out
