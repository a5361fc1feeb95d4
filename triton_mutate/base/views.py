"""Tensors as plain data: where their elements lie in a buffer. These types bound each field as it is decoded."""

import math
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

ITEM_SIZES = {
    **dict.fromkeys(["bool", "int8", "uint8", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"], 1),
    **dict.fromkeys(["int16", "uint16", "float16", "bfloat16"], 2),
    **dict.fromkeys(["int32", "uint32", "float32"], 4),
    **dict.fromkeys(["int64", "uint64", "float64"], 8),
}

Count = Annotated[int, Meta(ge=0, le=2**40)]
Counts = Annotated[tuple[Count, ...], Meta(max_length=16)]
Shape = tuple[int, ...]


def distinct_shape(shape: Sequence[int], strides: Sequence[int]) -> Shape:
    """The shape without its repeats: a broadcast axis, whose stride is 0, holds one element."""
    return tuple(size if stride else min(size, 1) for size, stride in zip(shape, strides, strict=True))


def offset_range(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """The lowest and the highest offset of any element from the first one."""
    low = high = 0
    for size, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (size - 1) * stride
        else:
            high += (size - 1) * stride
    return low, high


class Record(Struct, frozen=True, tag=True, array_like=True):
    """The base of everything that crosses a sandbox's boundary."""


class View(Record, frozen=True):
    """A tensor. The offset and the strides count elements."""

    buffer: Count
    dtype: str
    offset: Count
    shape: Counts
    strides: Counts

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def distinct_shape(self) -> Shape:
        return distinct_shape(self.shape, self.strides)

    @property
    def end(self) -> int:
        """The byte after the last element."""
        last = self.offset + offset_range(self.shape, self.strides)[1]
        return (last + 1) * ITEM_SIZES[self.dtype] if self.numel else 0


class Descriptor(Record, frozen=True):
    """A tensor descriptor made on the host."""

    base: View
    shape: Counts
    strides: Counts
    pads_with_nan: bool


Argument = View | Descriptor | int | float | None
