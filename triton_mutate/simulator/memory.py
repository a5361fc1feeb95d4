"""Allocations: their bytes, which of those a kernel may touch, and which have been written."""

import mmap
import resource
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from triton_mutate.base.processes import own_memory
from triton_mutate.base.views import Shape, View
from triton_mutate.simulator.faults import Region
from triton_mutate.simulator.paging import PagedArray, PagedView

# Allocation number n starts at address n << 44. No offset of 32 bits reaches halfway to the next one, so every pointer
# tells which allocation it came from, even after a trip through an integer.
ADDRESS_BITS = 44
SPARSE_BYTES = 2**27


def owner_of(address: Any) -> Any:
    return (address + (1 << (ADDRESS_BITS - 1))) >> ADDRESS_BITS


def zeros(count: int, dtype: Any, sparse: bool = False) -> np.ndarray:
    """Zeros that cost memory only where they are touched, however many there are."""
    nbytes = count * np.dtype(dtype).itemsize
    if nbytes < (2**20 if sparse else 8 * SPARSE_BYTES):
        return np.zeros(count, dtype)
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit != resource.RLIM_INFINITY and nbytes > SPARSE_BYTES and own_memory()[0] + nbytes > limit // 2:
        return cast(np.ndarray, PagedArray(count, dtype))
    return np.frombuffer(mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0x4000)), dtype)


def strided(array: np.ndarray, offset: int, shape: Shape, strides: Shape) -> np.ndarray:
    """A view of a flat array. The offset and strides count elements, and NumPy checks the bounds."""
    size = array.itemsize
    if 0 in shape:
        return np.empty(shape, array.dtype)
    if isinstance(array, PagedArray):
        return cast(np.ndarray, PagedView(array, offset, shape, strides))
    return np.ndarray(shape, array.dtype, array, offset * size, tuple(stride * size for stride in strides))


@dataclass(eq=False)
class Allocation:
    name: str
    data: np.ndarray  # bytes
    unit: int  # how many bytes each flag below stands for
    inside: np.ndarray | None = None  # which units belong to the tensor; None for all
    written: np.ndarray | None = None  # which units hold a value; None for all
    read_only: bool = False
    view: View | None = None  # the tensor that it was passed as
    item_size: int | None = None  # of the dtype that it was allocated with
    in_flight: bool = False  # the last launch writes it, and lets the next one start early

    @property
    def region(self) -> Region:
        return Region(self.name, self.data.size, self.item_size, self.view)

    @property
    def sparse(self) -> bool:
        return self.data.size > SPARSE_BYTES

    @property
    def units(self) -> int:
        return self.data.size // self.unit

    def new_flags(self, dtype: Any) -> np.ndarray:
        return zeros(self.units, dtype, self.sparse)

    def typed(self, dtype: np.dtype) -> np.ndarray:
        if isinstance(self.data, PagedArray):
            return self.data.view(dtype)
        return self.data[: self.data.size - self.data.size % dtype.itemsize].view(dtype)

    def refine(self, unit: int) -> None:
        """Keep the flags for smaller units from now on."""
        if unit == self.unit:
            return
        self.inside, self.written = (
            None if flags is None else flags.repeat(self.unit // unit) for flags in (self.inside, self.written)
        )
        self.unit = unit

    def refined(self, flags: np.ndarray) -> np.ndarray:
        """An observer's own flags, which may date from when the units were larger."""
        return flags if len(flags) == self.units else flags.repeat(self.units // len(flags))

    def flags_of(self, flags: np.ndarray, size: int, offset: int, shape: Shape, strides: Shape) -> np.ndarray:
        """The flags of a view whose elements have `size` bytes, with one more axis for the units of each."""
        scale = size // self.unit
        return strided(flags, offset * scale, (*shape, scale), (*(stride * scale for stride in strides), 1))

    def settle(self) -> None:
        """Stop checking for unwritten elements once there are none."""
        if self.written is not None and not self.sparse and self.written.all():
            self.written = None
