"""Counts how often each small integer occurs in a vector."""

import torch
import triton
import triton.language as tl


@triton.autotune(
    configs=[
        triton.Config({"BLOCK_SIZE": 1024}, num_warps=4),
        triton.Config({"BLOCK_SIZE": 4096}, num_warps=8),
    ],
    key=["n_bins"],
    reset_to_zero=["counts_ptr"],
)
@triton.jit
def histogram_kernel(x_ptr, counts_ptr, n_elements, n_bins, stride_x, BINS: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    # A fixed number of programs take turns at the blocks. Each counts on its own, and adds to the result once.
    counts = tl.zeros((BINS,), dtype=tl.int32)
    for start in range(tl.program_id(axis=0) * BLOCK_SIZE, n_elements, tl.num_programs(axis=0) * BLOCK_SIZE):
        offsets = start + tl.arange(0, BLOCK_SIZE)
        x = tl.load(x_ptr + offsets * stride_x, mask=offsets < n_elements, other=-1)
        counts += tl.histogram(x, BINS, mask=(x >= 0) & (x < n_bins))
    bins = tl.arange(0, BINS)
    tl.atomic_add(counts_ptr + bins, counts, mask=bins < n_bins, sem="relaxed")


def launch_histogram(x: torch.Tensor, n_bins: int) -> torch.Tensor:
    n_elements = x.numel()
    counts = torch.zeros(n_bins, dtype=torch.int32, device=x.device)
    grid = lambda meta: (min(triton.cdiv(n_elements, meta["BLOCK_SIZE"]), 512),)
    histogram_kernel[grid](x, counts, n_elements, n_bins, x.stride(0), BINS=triton.next_power_of_2(n_bins))
    return counts
