"""How a value of the IR is held for many programs at once.

A value is an array whose first axis is the program and whose other axes are the tensor's. Any axis along which the
value does not change may have size 1, so uniform values and broadcasts cost nothing. Pointers are the exception: see
`Pointers`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from triton_mutate.base.views import Shape


@dataclass(slots=True)
class Pointers:
    """Byte addresses, held as `base[program] + Σ lane × stride + irregular`.

    Most tiles have no irregular part. Such a tile is a strided window on memory, so its bounds follow from its corners
    and it is read at the speed of a copy.
    """

    base: np.ndarray
    shape: Shape = ()
    strides: Shape = ()
    irregular: np.ndarray | None = None

    @classmethod
    def at(cls, addresses: np.ndarray, shape: Shape) -> "Pointers":
        return cls(np.zeros(1, np.int64), shape, (0,) * len(shape)).advanced(addresses, 1)

    def advanced(self, offsets: np.ndarray, size: int) -> "Pointers":
        """These pointers plus `offsets` elements of `size` bytes."""
        if offsets.size == len(offsets):
            step = offsets.reshape(-1).astype(np.int64) * size
            return Pointers(self.base + step, self.shape, self.strides, self.irregular)
        if regular := _as_window(offsets):
            base, strides = regular
            strides = tuple(old + new * size for old, new in zip(self.strides, strides, strict=True))
            return Pointers(self.base + base * size, self.shape, strides, self.irregular)
        irregular = np.multiply(offsets, size, dtype=np.int64)
        return Pointers(
            self.base, self.shape, self.strides, irregular if self.irregular is None else irregular + self.irregular
        )

    def addresses(self) -> np.ndarray:
        regular = self.base.reshape(-1, *(1,) * len(self.shape)) + ramp(self.shape, self.strides)
        return regular if self.irregular is None else regular + self.irregular

    def __getitem__(self, rows: Any) -> "Pointers":
        irregular = None if self.irregular is None else of_programs(self.irregular, rows)
        return Pointers(of_programs(self.base, rows), self.shape, self.strides, irregular)


Value = Any  # an array or `Pointers`


def ramp(shape: Shape, strides: Shape, dtype: Any = np.int64) -> np.ndarray:
    """Σ lane × stride, with a program axis of size 1."""
    total = np.zeros((1,) * (len(shape) + 1), dtype)
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        if stride and size > 1:
            total = total + (lanes(size) * stride).astype(dtype).reshape(-1, *(1,) * (len(shape) - axis - 1))
    return total


@lru_cache(maxsize=64)
def lanes(count: int) -> np.ndarray:
    """0, 1, ... `count` - 1, shared and read-only."""
    numbers = np.arange(count)
    numbers.flags.writeable = False
    return numbers


def _as_window(offsets: np.ndarray) -> tuple[np.ndarray, Shape] | None:
    """Each program's first offset and the strides that they all share, if the offsets are that regular."""
    shape = offsets.shape[1:]
    corner: Any = (0,) * len(shape)
    origin = int(offsets[(0, *corner)])
    strides = tuple(
        int(offsets[(0, *corner[:axis], 1, *corner[axis + 1 :])]) - origin if size > 1 else 0
        for axis, size in enumerate(shape)
    )
    base = offsets[(slice(None), *corner)]
    wide = base.astype(np.int64)
    # The far corners are compared in 64 bits, so offsets that have wrapped round do not count as regular.
    for sign in {stride > 0 for stride in strides if stride}:
        far: Any = tuple(size - 1 if (stride > 0) == sign else 0 for size, stride in zip(shape, strides, strict=True))
        reach = sum(lane * stride for lane, stride in zip(far, strides, strict=True))
        if abs(reach) >= 2**62 or (offsets[(slice(None), *far)] - wide != reach).any():
            return None
    expected = base.reshape(-1, *(1,) * len(shape)) + ramp(shape, strides, offsets.dtype)
    return (wide, strides) if (offsets == expected).all() else None


def full(values: np.ndarray, shape: Shape, programs: int | None = None) -> np.ndarray:
    """A view with every lane of `shape`, and with a row for each of `programs` if given."""
    wanted = (len(values) if programs is None else programs, *shape)
    return values if values.shape == wanted else np.broadcast_to(values, wanted)


def of_programs(value: Value, rows: Any) -> Value:
    return value if isinstance(value, np.ndarray) and len(value) == 1 else value[rows]


def merge(pieces: Sequence[tuple[np.ndarray, Value]], programs: int) -> Value:
    """Put together a value that groups of programs computed apart. Each piece names its rows."""
    first = pieces[0][1]
    if isinstance(first, Pointers):
        if all(value.strides == first.strides and value.irregular is None for _, value in pieces):
            return Pointers(merge([(rows, value.base) for rows, value in pieces], programs), first.shape, first.strides)
        return Pointers.at(merge([(rows, value.addresses()) for rows, value in pieces], programs), first.shape)
    merged = np.empty((programs, *np.broadcast_shapes(*(value.shape[1:] for _, value in pieces))), first.dtype)
    for rows, value in pieces:
        merged[rows] = value
    return merged
