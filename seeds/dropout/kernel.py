"""Dropout that stores no mask: the same seed always drops the same elements."""

import torch
import triton
import triton.language as tl


@triton.jit(do_not_specialize=["seed"])
def dropout_kernel(x_ptr, out_ptr, n_elements, p, seed, BLOCK_SIZE: tl.constexpr):
    # Each program handles one block of consecutive elements.
    pid = tl.program_id(axis=0)
    offsets = pid * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    x = tl.load(x_ptr + offsets, mask=mask).to(tl.float32)
    # The generator is a function of the seed and a counter, so it needs no state.
    keep = tl.rand(seed, offsets) > p
    out = tl.where(keep, x / (1.0 - p), 0.0)
    tl.store(out_ptr + offsets, out, mask=mask)


def launch_dropout(x: torch.Tensor, p: float, seed: int) -> torch.Tensor:
    x = x.contiguous()
    out = torch.empty_like(x)
    n_elements = x.numel()
    grid = lambda meta: (triton.cdiv(n_elements, meta["BLOCK_SIZE"]),)
    dropout_kernel[grid](x, out, n_elements, p, seed, BLOCK_SIZE=1024)
    return out
