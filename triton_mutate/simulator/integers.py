"""Operations on integers and their bits, for the IR's ops, libdevice and inline PTX alike."""

from typing import Any

import numpy as np

from triton_mutate.ir.dtypes import bits


def _unless_by_zero(result: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    """Dividing by zero sets every bit."""
    return result if divisor.all() else np.where(divisor == 0, ~divisor, result)


def divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Towards zero."""
    return _unless_by_zero((a - np.fmod(a, b)) // b, b)


def remainder(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _unless_by_zero(np.fmod(a, b), b)


def multiply_high(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    wide: Any = object if a.itemsize == 8 else f"{a.dtype.kind}8"
    return (a.astype(wide) * b.astype(wide) >> 8 * a.itemsize).astype(a.dtype)


def multiply_24(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The 48 bits of the product of the low 24 bits of each."""
    return (a << 8 >> 8).astype(np.int64) * (b << 8 >> 8)


def add_difference(a: np.ndarray, b: np.ndarray, total: np.ndarray) -> np.ndarray:
    return np.maximum(a, b) - np.minimum(a, b) + total


def bit_length(x: np.ndarray) -> np.ndarray:
    x = bits(x)
    for shift in (1, 2, 4, 8, 16, 32):
        x = x | x >> shift
    return np.bitwise_count(x).astype(np.int32)


def leading_zeros(x: np.ndarray) -> np.ndarray:
    return 8 * x.itemsize - bit_length(x)


def count_ones(x: np.ndarray) -> np.ndarray:
    return np.bitwise_count(bits(x))


def reverse(x: np.ndarray) -> np.ndarray:
    raw = np.ascontiguousarray(x)[..., None].view(np.uint8)
    return np.packbits(np.unpackbits(raw, -1)[..., ::-1], -1).view(x.dtype)[..., 0]


def join(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Two words of 32 bits as one of 64."""
    return bits(low).astype(np.uint64) | bits(high).astype(np.uint64) << 32


def permute_bytes(low: np.ndarray, high: np.ndarray, selectors: np.ndarray) -> np.ndarray:
    """Each four bits of `selectors` pick one of eight bytes, or with their top bit, eight copies of its sign."""
    source, result = join(low, high), np.zeros(1, np.uint64)
    for position in range(4):
        selector = bits(selectors) >> 4 * position
        byte = source >> (selector & 7) * 8 & 255
        result = result | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * position
    return result.astype(np.uint32)
