"""The cross-entropy loss of each row of logits, in one pass over a vocabulary of any size."""

import torch
import triton
import triton.language as tl


@triton.jit
def cross_entropy_kernel(
    logits_ptr, targets_ptr, loss_ptr, n_classes, stride_row, stride_col, ignore_index, BLOCK_SIZE: tl.constexpr
):
    row = tl.program_id(axis=0).to(tl.int64)
    target = tl.load(targets_ptr + row)
    if target == ignore_index:
        tl.store(loss_ptr + row, 0.0)
        return

    # log(sum(exp(x))) is built up block by block.
    row_ptr = logits_ptr + row * stride_row
    top = -float("inf")
    total = 0.0
    for start in range(0, n_classes, BLOCK_SIZE):
        cols = start + tl.arange(0, BLOCK_SIZE)
        x = tl.load(row_ptr + cols * stride_col, mask=cols < n_classes, other=-float("inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(x, axis=0))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top), axis=0)
        top = new_top
    chosen = tl.load(row_ptr + target * stride_col)
    tl.store(loss_ptr + row, top - chosen + tl.log(total))


def launch_cross_entropy(logits: torch.Tensor, targets: torch.Tensor, ignore_index: int) -> torch.Tensor:
    n_rows, n_classes = logits.shape
    loss = torch.empty(n_rows, dtype=torch.float32, device=logits.device)
    cross_entropy_kernel[(n_rows,)](
        logits, targets.contiguous(), loss, n_classes, logits.stride(0), logits.stride(1), ignore_index, BLOCK_SIZE=4096
    )
    return loss
