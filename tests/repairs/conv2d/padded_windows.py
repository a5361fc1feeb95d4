"""Pads the images on the host, keeps channels first, and takes channels and taps as one axis of the product."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, w_ptr, out_ptr, C, F, H, W, P, Q, KH, KW, stride, T: tl.constexpr):
    tiles = tl.cdiv(P * Q, T)
    image = tl.program_id(0) // tiles
    pixels = tl.program_id(0) % tiles * T + tl.arange(0, T)[None, :]
    filters = tl.program_id(1) * T + tl.arange(0, T)[:, None]
    x_ptr += image.to(tl.int64) * C * H * W + (pixels // Q * W + pixels % Q) * stride
    depth = C * KH * KW
    acc = tl.zeros((T, T), tl.float32)
    for start in range(0, depth, T):
        ks = start + tl.arange(0, T)
        taps = (ks // (KH * KW) * H + ks // KW % KH).to(tl.int64) * W + ks % KW
        x = tl.load(x_ptr + taps[:, None], (ks[:, None] < depth) & (pixels < P * Q), 0.0)
        w = tl.load(w_ptr + filters * depth + ks[None, :], (filters < F) & (ks[None, :] < depth), 0.0)
        acc = tl.dot(w, x, acc)
    tl.store(out_ptr + (image * F + filters) * P * Q + pixels, acc, (filters < F) & (pixels < P * Q))


def launch_conv2d(x, weight, stride, padding):
    x = torch.nn.functional.pad(x, (padding,) * 4).contiguous()
    (B, C, H, W), (F, _, KH, KW) = x.shape, weight.shape
    P, Q = (H - KH) // stride + 1, (W - KW) // stride + 1
    out = x.new_empty(B, F, P, Q)
    kernel[B * triton.cdiv(P * Q, 64), triton.cdiv(F, 64)](
        x, weight.contiguous(), out, C, F, H, W, P, Q, KH, KW, stride, 64
    )
    return out
