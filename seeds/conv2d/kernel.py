"""A 2-D convolution as a matrix product, gathered on the fly: each pixel's window times each filter."""

import torch
import triton
import triton.language as tl


# Only the channels and the filters lie side by side, so no other size is worth a compilation of its own.
@triton.jit(do_not_specialize=["n_pixels", "height", "width", "out_height", "out_width", "stride", "padding"])
def conv2d_kernel(
    x_ptr,
    w_ptr,
    out_ptr,
    n_pixels,
    n_channels,
    n_filters,
    height,
    width,
    out_height,
    out_width,
    stride,
    padding,
    KERNEL_H: tl.constexpr,
    KERNEL_W: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    # Each program computes BLOCK_N filters for BLOCK_M pixels of the output, which may span rows and images.
    pid = tl.program_id(axis=0)
    num_pid_n = tl.cdiv(n_filters, BLOCK_N)
    offs_m = (pid // num_pid_n) * BLOCK_M + tl.arange(0, BLOCK_M)
    offs_n = (pid % num_pid_n) * BLOCK_N + tl.arange(0, BLOCK_N)
    mask_m = offs_m < n_pixels
    mask_n = offs_n < n_filters
    image = offs_m // (out_height * out_width)
    top = (offs_m // out_width) % out_height * stride - padding
    left = (offs_m % out_width) * stride - padding

    # One loop goes over the taps of the filter and the blocks of channels, so that all of it is pipelined.
    num_blocks = tl.cdiv(n_channels, BLOCK_K)
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for step in range(KERNEL_H * KERNEL_W * num_blocks):
        tap = step // num_blocks
        offs_k = (step % num_blocks) * BLOCK_K + tl.arange(0, BLOCK_K)
        mask_k = offs_k < n_channels
        rows = top + tap // KERNEL_W
        cols = left + tap % KERNEL_W
        inside = mask_m & (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
        pixels = (image * height + rows) * width + cols
        x_ptrs = x_ptr + pixels[:, None] * n_channels + offs_k[None, :]  # (BLOCK_M, BLOCK_K)
        w_ptrs = w_ptr + (offs_n[None, :] * KERNEL_H * KERNEL_W + tap) * n_channels + offs_k[:, None]
        x = tl.load(x_ptrs, mask=inside[:, None] & mask_k[None, :], other=0.0)
        w = tl.load(w_ptrs, mask=mask_k[:, None] & mask_n[None, :], other=0.0)  # (BLOCK_K, BLOCK_N)
        acc += tl.dot(x, w)

    tl.store(out_ptr + offs_m[:, None] * n_filters + offs_n[None, :], acc, mask=mask_m[:, None] & mask_n[None, :])


def launch_conv2d(x: torch.Tensor, weight: torch.Tensor, stride: int, padding: int) -> torch.Tensor:
    batch_size, n_channels, height, width = x.shape
    n_filters, _, kernel_h, kernel_w = weight.shape
    out_height = (height + 2 * padding - kernel_h) // stride + 1
    out_width = (width + 2 * padding - kernel_w) // stride + 1
    n_pixels = batch_size * out_height * out_width
    # The kernel wants the channels last. Tensors that are stored that way are not copied.
    x = x.permute(0, 2, 3, 1).contiguous()
    weight = weight.permute(0, 2, 3, 1).contiguous()
    out = torch.empty((batch_size, out_height, out_width, n_filters), dtype=x.dtype, device=x.device)
    grid = lambda meta: (triton.cdiv(n_pixels, meta["BLOCK_M"]) * triton.cdiv(n_filters, meta["BLOCK_N"]),)
    conv2d_kernel[grid](
        x,
        weight,
        out,
        n_pixels,
        n_channels,
        n_filters,
        height,
        width,
        out_height,
        out_width,
        stride,
        padding,
        KERNEL_H=kernel_h,
        KERNEL_W=kernel_w,
        BLOCK_M=128,
        BLOCK_N=128,
        BLOCK_K=64,
        num_warps=8,
        num_stages=3,
    )
    return out.permute(0, 3, 1, 2)
