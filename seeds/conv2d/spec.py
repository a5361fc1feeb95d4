from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from triton_mutate.seeds import (
    BROADCAST,
    DENSE,
    MAX_OFFSET,
    SLICED,
    STEPPED,
    Arguments,
    Case,
    Domain,
    Expected,
    Layout,
    Normal,
    PartialReference,
    Sparse,
    Spec,
    Tensor,
    Values,
    case_builder,
)
from triton_mutate.seeds.families import HALVES, LAYOUTS, SWEEP, VALUES, matrix_product

CHANNELS_LAST = Layout(order=(-2, -1, -3))
MOST_STRIDE, MOST_PADDING, MOST_TAPS, MOST_SIDE, MOST_CHANNELS = 4, 3, 7, 4096, 8192


@case_builder
def case(
    batch: int,
    channels: int,
    filters: int,
    height: int,
    width: int,
    taps: tuple[int, int] = (2, 3),
    stride: int = 1,
    padding: int = 1,
    dtype: str = "float16",
    x: Layout = DENSE,
    weight: Layout = DENSE,
    values: Values = Normal(),
    sparse: bool = False,
) -> Arguments:
    """An image that the filter would not fit in grows."""
    sides = max(height, taps[0] - 2 * padding), max(width, taps[1] - 2 * padding)
    return {
        "x": Tensor((batch, channels, *sides), dtype, x, values),
        "weight": Tensor((filters, channels, *taps), dtype, weight, Sparse() if sparse else values),
        "stride": stride,
        "padding": padding,
    }


def timed(*sizes: int, taps: tuple[int, int] = (3, 3), **options: Any) -> Case:
    return case(*sizes, taps=taps, x=CHANNELS_LAST, weight=CHANNELS_LAST, **options)


def cases(tile: int) -> list[Case]:
    tile = min(tile, 128)
    return [
        case(2, 5, 7, 6, 9),
        case(1, 1, 1, 1, 1, taps=(1, 1), padding=0),
        case(3, 3, 5, 10, 7, taps=(3, 3), stride=2, x=SLICED, weight=STEPPED),
        timed(2, 32, 48, 8, 8, dtype="bfloat16"),
        case(2, 2 * tile + 5, 3, 3, 4, x=STEPPED, weight=SLICED),
        case(3, 5, tile + 9, 9, 11, x=CHANNELS_LAST),
        case(1, 3, 5, 2, 2 * tile + 7),
        case(1, 3, 5, tile + 7, 2, taps=(5, 1), padding=0),
        case(1, 3, 5, 13, 18, taps=(MOST_TAPS, MOST_TAPS), stride=3, padding=MOST_PADDING),
        case(2, 5, 7, 6, 9, x=BROADCAST, weight=BROADCAST),
        case(2, 5, 7, 6, 9, dtype="bfloat16", values=Normal(-1e5, 1e5)),
        case(1, 515, 21, 4, 5),
    ]


def reference(x: np.ndarray, weight: np.ndarray, stride: int, padding: int) -> Expected:
    padded = np.pad(x.transpose(0, 2, 3, 1), ((0, 0), (padding, padding), (padding, padding), (0, 0)))
    windows = sliding_window_view(padded, weight.shape[2:], (1, 2))[:, ::stride, ::stride]
    found = matrix_product(weight.reshape(len(weight), -1), windows.reshape(-1, weight[0].size).T)
    return found.mapped(lambda array: array.reshape(-1, *windows.shape[:3]).swapaxes(0, 1))


def shape(x: Any, weight: Any, stride: int, padding: int) -> tuple[int, ...]:
    sides = ((x.shape[axis] + 2 * padding - weight.shape[axis]) // stride + 1 for axis in (2, 3))
    return len(x), len(weight), *sides


def line(index: tuple[Any, ...], x: Any, weight: Any, stride: int, padding: int) -> Expected:
    image, which, row, columns = index
    rows = row * stride - padding + np.arange(weight.shape[2])
    cols = columns * stride - padding + np.arange(weight.shape[3])[:, None]
    inside_rows, inside_cols = rows.clip(0, x.shape[2] - 1), cols.clip(0, x.shape[3] - 1)
    windows = x[image, :, inside_rows, inside_cols] * (rows == inside_rows)[:, None, None] * (cols == inside_cols)
    return matrix_product(weight[which].reshape(1, -1), windows.reshape(-1, len(columns)))[0]


def most_pixels(batch: int, height: int, width: int) -> int:
    return batch * (height + 2 * MOST_PADDING) * (width + 2 * MOST_PADDING)


SPEC = Spec(
    launcher="launch_conv2d",
    contract=f"""Convolve a batch of images with a bank of filters.

`launch_conv2d(x, weight, stride, padding)` returns `torch.nn.functional.conv2d(x, weight, None, stride, padding)` in a
new tensor of their dtype, with strides of its choice, as accurate as accumulating in fp32.
`x` is (batch, channels, H, W) and `weight` is (filters, channels, KH, KW), both finite fp16 or both finite bf16, with
any strides and offsets below 2^31. H and W are from 1 to {MOST_SIDE:,}, and KH and KW from 1 to {MOST_TAPS}.
There are 1 to {MOST_CHANNELS:,} channels, and as many filters at most.
`stride` is from 1 to {MOST_STRIDE}, and `padding` from 0 to {MOST_PADDING}. The filter fits in the padded image.""",
    reference=reference,
    cases=cases,
    # Three layers of a ResNet, and one of Stable Diffusion's U-Net.
    timing=[
        timed(128, 128, 128, 28, 28),
        timed(128, 256, 256, 28, 28, stride=2),
        timed(128, 1024, 256, 14, 14, taps=(1, 1), padding=0),
        timed(8, 640, 640, 32, 32, dtype="bfloat16"),
    ],
    limits=[timed(2**16 + 1, 16, 16, 14, 14), timed(2, 32, 32, MOST_SIDE, MOST_SIDE)],
    sweep=[timed(n, 64, 64, 7, 7) for n in SWEEP],
    domain=Domain(
        case,
        [MAX_OFFSET, MOST_CHANNELS, MOST_CHANNELS, MOST_SIDE, MOST_SIDE],
        {
            "taps": ((2, 3), (1, 1), (3, 3), (5, 1), (4, 4), (MOST_TAPS, MOST_TAPS)),
            "stride": range(1, MOST_STRIDE + 1),
            "padding": range(MOST_PADDING + 1),
            "dtype": HALVES,
            **dict.fromkeys(("x", "weight"), (*LAYOUTS, CHANNELS_LAST)),
            "values": VALUES[:5],
        },
        magnitude=1e30,
        stretch=[2**16 + 1],
        allows=lambda batch, channels, filters, height, width: most_pixels(batch, height, width) * filters < MAX_OFFSET,
        extra_work=lambda batch, channels, filters, height, width: batch * height * width * (filters + 9 * channels),
    ),
    partial_reference=PartialReference(shape, line),
    torch_equivalent=lambda torch, x, weight, stride, padding: torch.conv2d(x, weight, None, stride, padding),
    sharp={"sparse": True},
)
