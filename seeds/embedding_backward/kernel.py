"""The gradient of an embedding table: each token's gradient is added to the row that it looked up."""

import torch
import triton
import triton.language as tl


@triton.jit
def embedding_backward_kernel(
    grad_ptr, indices_ptr, out_ptr, dim, stride_gt, stride_gd, padding_idx, BLOCK_SIZE: tl.constexpr
):
    # Each program handles one block of one token's gradient.
    token = tl.program_id(axis=0).to(tl.int64)
    cols = tl.program_id(axis=1) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = cols < dim
    index = tl.load(indices_ptr + token).to(tl.int64)
    if index != padding_idx:
        grad = tl.load(grad_ptr + token * stride_gt + cols * stride_gd, mask=mask)
        tl.atomic_add(out_ptr + index * dim + cols, grad, mask=mask, sem="relaxed")


def launch_embedding_backward(grad: torch.Tensor, indices: torch.Tensor, n_rows: int, padding_idx: int) -> torch.Tensor:
    n_tokens, dim = grad.shape
    out = torch.zeros((n_rows, dim), dtype=torch.float32, device=grad.device)
    grid = lambda meta: (n_tokens, triton.cdiv(dim, meta["BLOCK_SIZE"]))
    embedding_backward_kernel[grid](
        grad, indices.contiguous(), out, dim, grad.stride(0), grad.stride(1), padding_idx, BLOCK_SIZE=512
    )
    return out
