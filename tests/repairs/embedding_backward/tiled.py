"""Tiles of several tokens, whose lanes may hit the same row."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(g_ptr, i_ptr, out_ptr, m, n, s0, s1, si, padding, ROWS: tl.constexpr, COLS: tl.constexpr):
    tokens = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = tl.program_id(1) * COLS + tl.arange(0, COLS)[None, :]
    rows = tl.load(i_ptr + tokens * si, tokens < m, padding).to(tl.int64)
    mask = (rows != padding) & (cols < n)
    tl.atomic_add(out_ptr + rows * n + cols, tl.load(g_ptr + tokens * s0 + cols * s1, mask), mask, sem="relaxed")


def launch_embedding_backward(grad, indices, n_rows, padding_idx):
    m, n = grad.shape
    out = torch.zeros(n_rows, n, device=grad.device)
    grid = triton.cdiv(m, 8), triton.cdiv(n, 128)
    kernel[grid](grad, indices, out, m, n, *grad.stride(), indices.stride(0), padding_idx, 8, 128)
    return out
