"""Finds the maximum first, and masks the target's load instead of branching."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, t_ptr, loss_ptr, n, s0, s1, st, ignored, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    x_ptr += row * s0
    tops = tl.full((BLOCK,), float("-inf"), tl.float32)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        tops = tl.maximum(tops, tl.load(x_ptr + cols * s1, cols < n, float("-inf")))
    top, sums = tl.max(tops), tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        sums += tl.exp(tl.load(x_ptr + cols * s1, cols < n, float("-inf")) - top)
    target = tl.load(t_ptr + row * st)
    loss = top + tl.log(tl.sum(sums)) - tl.load(x_ptr + target * s1, target != ignored, 0.0)
    tl.store(loss_ptr + row, tl.where(target == ignored, 0.0, loss))


def launch_cross_entropy(logits, targets, ignore_index):
    loss = torch.empty(len(logits), device=logits.device)
    kernel[(len(loss),)](logits, targets, loss, logits.size(1), *logits.stride(), targets.stride(0), ignore_index, 2048)
    return loss
