"""A 1-D grid over pixels, with the weights in a tensor that is made once."""

import torch
import triton
import triton.language as tl

WEIGHTS = torch.tensor([0.299, 0.587, 0.114, 0.0], device="cuda")


@triton.jit
def kernel(image_ptr, weights_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    channels = tl.arange(0, 4)[:, None]
    pixels = tl.load(image_ptr + channels.to(tl.int64) * n + i[None, :], (channels < 3) & (i[None, :] < n), 0.0)
    tl.store(out_ptr + i, tl.sum(pixels * tl.load(weights_ptr + channels), 0), i < n)


def launch_rgb_to_grey(image):
    out = image.new_empty(image.shape[1:])
    kernel[(triton.cdiv(out.numel(), 512),)](image.contiguous(), WEIGHTS, out, out.numel(), 512)
    return out
