"""The luminance of a colour image, on a 2-D grid of tiles."""

import torch
import triton
import triton.language as tl


@triton.jit
def grey_kernel(
    image_ptr, out_ptr, height, width, stride_c, stride_y, stride_x, BLOCK_Y: tl.constexpr, BLOCK_X: tl.constexpr
):
    # Each program handles one (BLOCK_Y, BLOCK_X) tile of pixels.
    xs = tl.program_id(axis=0) * BLOCK_X + tl.arange(0, BLOCK_X)
    ys = tl.program_id(axis=1) * BLOCK_Y + tl.arange(0, BLOCK_Y)
    mask = (ys[:, None] < height) & (xs[None, :] < width)
    pixel_ptrs = image_ptr + ys[:, None] * stride_y + xs[None, :] * stride_x
    red = tl.load(pixel_ptrs, mask=mask).to(tl.float32)
    green = tl.load(pixel_ptrs + stride_c, mask=mask).to(tl.float32)
    blue = tl.load(pixel_ptrs + 2 * stride_c, mask=mask).to(tl.float32)
    grey = 0.299 * red + 0.587 * green + 0.114 * blue
    tl.store(out_ptr + ys[:, None] * width + xs[None, :], grey, mask=mask)


def launch_rgb_to_grey(image: torch.Tensor) -> torch.Tensor:
    _, height, width = image.shape
    out = torch.empty((height, width), dtype=image.dtype, device=image.device)
    grid = lambda meta: (triton.cdiv(width, meta["BLOCK_X"]), triton.cdiv(height, meta["BLOCK_Y"]))
    grey_kernel[grid](
        image, out, height, width, image.stride(0), image.stride(1), image.stride(2), BLOCK_Y=8, BLOCK_X=128
    )
    return out
