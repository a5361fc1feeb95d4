"""The elements that one load, store or atomic touches, as something to index flat arrays with."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from triton_mutate.base.views import Shape, offset_range
from triton_mutate.simulator.paging import PagedArray
from triton_mutate.simulator.values import Pointers, full, lanes

_MOST_CROPS = 8


class ActiveLanes:
    """The active lanes of a tile of pointers.

    The tile is first cropped to the box that its mask leaves. What remains is a strided window if it is regular and all
    active, and otherwise a list of addresses. Every method returns arrays whose elements line up with each other.
    """

    def __init__(self, pointers: Pointers, mask: np.ndarray | None, programs: int) -> None:
        self.shape = (programs, *pointers.shape)
        self._box: tuple[slice, ...] | None = None
        self._mask: np.ndarray | None = None
        self._strides: Shape | None = None
        self._tile_strides = pointers.strides
        self.empty = False
        if mask is not None and (crop := _crop_of(mask, self.shape)).box is not None:
            if not crop.box:
                self.empty = True
                return
            self._box, self._mask = crop.box, crop.mask
            shift = sum(side.start * stride for side, stride in zip(crop.box[1:], pointers.strides, strict=True))
            irregular = None if pointers.irregular is None else _boxed(pointers.irregular, crop.box)
            pointers = Pointers(
                pointers.base + shift if shift else pointers.base, crop.shape, pointers.strides, irregular
            )
        self._window = pointers.shape
        if self._mask is None and pointers.irregular is None:
            self._strides = pointers.strides
            self._addresses = full(pointers.base, (), programs)
        else:
            addresses = full(pointers.addresses(), pointers.shape, programs)
            self._addresses = addresses if self._mask is None else addresses[self._mask]
        self._first, self._last = _extremes(self._addresses)
        below, above = offset_range(self._window, self._strides) if self._strides else (0, 0)
        self.low, self.high = self._first + below, self._last + above

    def bind(self, start: int, size: int) -> bool:
        """Count in elements of `size` bytes from the address `start`. False if some address is not a multiple."""
        shift = size.bit_length() - 1
        self._origin = (self._first - start) >> shift
        self._count = ((self._last - self._first) >> shift) + 1
        steps = [stride for stride, side in zip(self._strides or (), self._window, strict=False) if side > 1]
        self._steps = [stride >> shift for stride in self._strides or ()]
        self._index = (self._addresses - self._first) >> shift
        some_bits = self._first if self._first == self._last else int(np.bitwise_or.reduce(self._addresses, None))
        return not any(value % size for value in (some_bits, *steps))

    def _view(self, array: np.ndarray) -> np.ndarray:
        if self._strides is None:
            return array[self._origin :]
        size = array.itemsize
        strides = (size, *(step * size for step in self._steps))
        return np.ndarray((self._count, *self._window), array.dtype, array, self._origin * size, strides)

    def gather(self, array: np.ndarray | PagedArray) -> np.ndarray:
        if isinstance(array, PagedArray):
            return array[self.elements()]
        return self._view(array)[self._index] if self._strides is not None else self._view(array).take(self._index)

    def scatter(self, array: np.ndarray | PagedArray, values: Any) -> None:
        if isinstance(array, PagedArray):
            array[self.elements()] = values
        else:
            self._view(array)[self._index] = values

    def pick(self, values: np.ndarray) -> np.ndarray:
        """The active lanes of a value."""
        boxed = full(_boxed(values, self._box), self._window, self.shape[0])
        return boxed if self._mask is None else boxed[self._mask]

    def place(self, picked: np.ndarray, other: np.ndarray | None) -> np.ndarray:
        """The opposite of `pick`. Other lanes get `other`, or zero, as they do on the hardware."""
        if self._box is None:
            return picked
        values = np.zeros(self.shape, picked.dtype)
        if other is not None and (other.size > 1 or other.tobytes().strip(b"\0")):
            values[...] = other
        values[self._box][... if self._mask is None else self._mask] = picked
        return values

    def dense_axis(self, size: int) -> int | None:
        """The axis of the tile along which elements of `size` bytes are neighbours, counted from the last."""
        return self._tile_strides.index(size) - len(self._tile_strides) if size in self._tile_strides else None

    def positions(self) -> np.ndarray:
        """Where each active lane lies in the flattened tile."""
        return self.pick(lanes(math.prod(self.shape)).reshape(self.shape))

    def elements(self) -> np.ndarray:
        """The index of each active lane's element."""
        if self._strides is None:
            return self._index + self._origin
        index = Pointers(self._index + self._origin, self._window, tuple(self._steps)).addresses()
        return full(index, self._window)


@dataclass(frozen=True)
class _Crop:
    of: np.ndarray  # a mask. It is held, so that no other can have its id
    box: tuple[slice, ...] | None = None  # None if it is all true, and empty if it is all false
    shape: Shape = ()
    mask: np.ndarray | None = None  # within the box, unless it is all true there


_crops: dict[tuple[int, Shape], _Crop] = {}


def _crop_of(mask: np.ndarray, shape: Shape) -> _Crop:
    """Most masks are the same for several accesses, and for every trip of a loop."""
    if crop := _crops.get((id(mask), shape)):
        return crop
    if mask.all() or not mask.any():
        crop = _Crop(mask, None if mask.size == 0 or mask.flat[0] else ())
    else:
        anywhere: Any = mask.any(0) if len(mask) > 1 else mask[0]
        sides = []
        for axis, size in enumerate(shape[1:]):
            others = tuple(other for other in range(anywhere.ndim) if other != axis)
            (active,) = (anywhere.any(others) if others else anywhere).nonzero()
            sides.append(slice(int(active[0]), int(active[-1]) + 1) if anywhere.shape[axis] > 1 else slice(0, size))
        box, window = (slice(None), *sides), tuple(side.stop - side.start for side in sides)
        inner = _boxed(mask, box)
        crop = _Crop(mask, box, window, None if inner.all() else full(inner, window, shape[0]))
    if len(_crops) >= _MOST_CROPS:
        _crops.clear()
    _crops[id(mask), shape] = crop
    return crop


def _boxed(values: np.ndarray, box: tuple[slice, ...] | None) -> np.ndarray:
    if box is None:
        return values
    return values[tuple(side if size > 1 else slice(None) for side, size in zip(box, values.shape, strict=True))]


def _extremes(addresses: np.ndarray) -> tuple[int, int]:
    if addresses.size <= 32:  # NumPy's reductions take longer to start than this takes to run
        few = addresses.ravel().tolist()
        return min(few), max(few)
    return int(addresses.min()), int(addresses.max())
