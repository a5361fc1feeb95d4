"""Tensors within allocations."""

import numpy as np

from triton_mutate.base.views import ITEM_SIZES, View
from triton_mutate.simulator.memory import Allocation, strided, zeros


def array_of(allocation: Allocation, view: View) -> np.ndarray:
    return strided(allocation.typed(np.dtype(view.dtype)), view.offset, view.shape, view.strides)


def flags_of(allocation: Allocation, flags: np.ndarray, view: View) -> np.ndarray:
    return allocation.flags_of(flags, ITEM_SIZES[view.dtype], view.offset, view.shape, view.strides)


def locate(view: View, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For offsets into a buffer: the index of each in a view, with a row for each axis, and which are in the view."""
    rest, index = offsets - view.offset, np.zeros((len(view.shape), len(offsets)), np.int64)
    inside = rest >= 0
    for axis in sorted(range(len(view.shape)), key=lambda axis: -view.strides[axis]):
        if view.distinct_shape[axis] > 1:
            index[axis] = np.minimum(rest // view.strides[axis], view.shape[axis] - 1)
            rest = rest - index[axis] * view.strides[axis]
    return index, inside & (rest == 0)


def offsets_of(view: View, index: np.ndarray) -> np.ndarray:
    return view.offset + np.array(view.strides, np.int64) @ index


def distinct_values(given: Allocation) -> np.ndarray:
    """An input's values, with size 1 along any axis whose stride is 0."""
    assert given.view
    return array_of(given, given.view)[tuple(map(slice, given.view.distinct_shape))]


def input_allocation(name: str, view: View, values: np.ndarray | None) -> Allocation:
    """An input, whose bounds are its own elements. With no `values` it holds zeros, and its bounds are its storage."""
    size = ITEM_SIZES[view.dtype]
    sparse = values is None or view.end > 64 * values.nbytes
    allocation = Allocation(f"`{name}`", zeros(view.end, np.uint8, sparse), size, read_only=True, view=view)
    if values is not None:
        array_of(allocation, view)[...] = values
        if values.size != allocation.units:
            allocation.inside = allocation.new_flags(bool)
            flags_of(allocation, allocation.inside, view)[...] = True
    return allocation
