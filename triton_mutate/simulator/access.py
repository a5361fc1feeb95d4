"""Carries out loads, stores and atomics, and shows each to the observers."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from triton_mutate.base.errors import CannotSimulate, Unsupported
from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Operation
from triton_mutate.simulator.choices import shuffled
from triton_mutate.simulator.faults import (
    KernelFault,
    MisalignedPointer,
    OutsideAllocation,
    PointerOverflow,
    WildPointer,
)
from triton_mutate.simulator.frame import Frame
from triton_mutate.simulator.lanes import ActiveLanes
from triton_mutate.simulator.memory import ADDRESS_BITS, owner_of
from triton_mutate.simulator.observer import MemoryAccess
from triton_mutate.simulator.values import Pointers, full

_MAPPED_BYTES = 2**21  # a GPU maps memory in pages of this size, so it seldom notices a smaller overrun


class Access:
    """One op's access to memory, by all the programs of a frame."""

    def __init__(
        self, op: Operation, frame: Frame, dtype: np.dtype, pointers: Pointers, mask: np.ndarray | None
    ) -> None:
        self._op, self._frame, self._launch, self._hooks = op, frame, frame.launch, frame.launch.hooks
        self._dtype, self._pointers, self._mask = dtype, pointers, mask

    def load(self, other: np.ndarray | None, use: Use = Use.READ) -> np.ndarray:
        shape = self._pointers.shape
        result = np.zeros((1,) * (len(shape) + 1), self._dtype) if other is None else other
        for access in self._by_allocation(use):
            if access.allocation.unit < self._dtype.itemsize:
                pieces = self._in_pieces(access.allocation.unit)
                loaded = pieces.load(None if other is None else pieces._split(other), use)
                return np.ascontiguousarray(full(loaded, pieces._pointers.shape)).view(self._dtype)[..., 0]
            access.reads = True
            self._hooks.call("before_access", access)
            result = access.active.place(access.contents(), result)
        return result

    def store(self, values: np.ndarray) -> None:
        for access in self._by_allocation(Use.WRITE):
            if access.allocation.unit < self._dtype.itemsize:
                pieces = self._in_pieces(access.allocation.unit)
                return pieces.store(pieces._split(values))
            access.stored = access.active.pick(values)
            self._hooks.call("before_access", access)
            access.active.scatter(access.allocation.typed(self._dtype), access.stored)
            self._finish_write(access)

    def update(
        self, combine: Callable[..., np.ndarray], *operands: np.ndarray, wanted: bool, reads: bool = True
    ) -> np.ndarray:
        """Replace each element by `combine(old, *operands)`, lane after lane, and return the old values if `wanted`."""
        result = np.zeros((1,) * (len(self._pointers.shape) + 1), self._dtype)
        for access in self._by_allocation(Use.ATOMIC):
            allocation, active = access.allocation, access.active
            if allocation.unit < self._dtype.itemsize:
                raise Unsupported(f"the simulator lacks atomics wider than the elements of {allocation.name}")
            access.reads = reads
            self._hooks.call("before_access", access)
            memory, elements = allocation.typed(self._dtype), active.elements()
            picked = [active.pick(operand).reshape(-1) for operand in operands]
            if isinstance(combine, np.ufunc) and not wanted and isinstance(memory, np.ndarray):
                combine.at(memory, elements.reshape(-1), *picked)
            else:
                old = _one_by_one(memory, elements.reshape(-1), self._rounds(active), combine, picked)
                result = active.place(old.reshape(elements.shape), result)
            self._finish_write(access)
        return result

    def _rounds(self, active: ActiveLanes) -> Sequence[Any]:
        """The active lanes in rounds, each of which has the next update of every element.

        Programs take their turns in the order of the frame, and the lanes of one in no order.
        """
        elements, width = active.elements().reshape(-1), math.prod(active.shape[1:])
        if len(elements) == 1:
            return [slice(None)]
        rows, lanes = np.divmod(active.positions().reshape(-1), width)
        order = np.lexsort((rows * width + shuffled(width, self._launch.options.seed)[lanes], elements))
        turn = np.arange(len(order)) - elements[order].searchsorted(elements[order])
        return np.split(order[turn.argsort(kind="stable")], np.bincount(turn).cumsum()[:-1])

    def synchronize(self, acquires: bool, releases: bool) -> None:
        """Let this access order the accesses of different programs."""
        if self._launch.kernel.synchronizes and (acquires or releases) and self._hooks["on_synchronize"]:
            shape, count = self._pointers.shape, len(self._frame.programs)
            active = full(np.ones(1, bool) if self._mask is None else self._mask, shape, count).nonzero()
            addresses = full(self._pointers.addresses(), shape, count)[active]
            self._hooks.call("on_synchronize", self._frame.programs[active[0]], addresses, acquires, releases)

    def _finish_write(self, access: MemoryAccess) -> None:
        if access.allocation.written is not None:
            access.active.scatter(access.allocation.written, True)
        self._hooks.call("after_access", access)

    def _by_allocation(self, use: Use, mask: np.ndarray | None = None) -> Iterator[MemoryAccess]:
        """The active lanes, grouped by the allocation that they point into. All of them lie within it."""
        pointers, size = self._pointers, self._dtype.itemsize
        mask = self._mask if mask is None else mask
        active = ActiveLanes(pointers, mask, len(self._frame.programs))
        if active.empty:
            return
        owner = owner_of(active.low)
        if owner != owner_of(active.high):
            owners = owner_of(pointers.addresses())
            distinct = np.unique(active.pick(owners))
            if len(distinct) == 1:
                raise KernelFault(PointerOverflow())
            for owner in distinct:
                yield from self._by_allocation(use, owners == owner if mask is None else mask & (owners == owner))
            return
        allocation = self._launch.allocations.get(owner)
        if allocation is None:
            if self._launch.kernel.makes_pointers:
                raise CannotSimulate("the simulator cannot follow an address that was passed as an integer")
            first = np.unravel_index(active.positions().flat[0], active.shape)
            raise KernelFault(WildPointer(self._frame.lane(first), use))
        start, nbytes = owner << ADDRESS_BITS, allocation.data.size
        if not active.bind(start, size):
            raise KernelFault(MisalignedPointer(allocation.region, size))
        access = MemoryAccess(self._op, self._frame, use, allocation, active, self._dtype)
        if active.low < start or active.high + size > start + nbytes:
            elements = active.elements()
            outside = (elements < 0) | (elements >= nbytes // size)
            self._hooks.call("on_overrun", access, outside)
            if max(start - active.low, active.high - start - nbytes) >= _MAPPED_BYTES:
                raise access.fault(OutsideAllocation, outside)
            addresses = pointers.addresses() - start
            inside = (addresses >= 0) & (addresses + size <= nbytes)
            yield from self._by_allocation(use, inside if mask is None else mask & inside)
            return
        if allocation.unit > size:
            allocation.refine(size)
        yield access

    def _in_pieces(self, unit: int) -> "Access":
        """The same access to narrower elements, which lie along a new last axis."""
        old = self._pointers
        irregular = None if old.irregular is None else old.irregular[..., None]
        pointers = Pointers(old.base, (*old.shape, self._dtype.itemsize // unit), (*old.strides, unit), irregular)
        mask = None if self._mask is None else self._mask[..., None]
        return Access(self._op, self._frame, np.dtype(f"i{unit}"), pointers, mask)

    def _split(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(values)[..., None].view(self._dtype)


def _one_by_one(
    memory: np.ndarray,
    elements: np.ndarray,
    rounds: Sequence[Any],
    combine: Callable[..., np.ndarray],
    operands: list[np.ndarray],
) -> np.ndarray:
    """Apply updates, round after round, and return what each lane found."""
    old = np.empty(len(elements), memory.dtype)
    for lanes in rounds:
        old[lanes] = memory[elements[lanes]]
        memory[elements[lanes]] = combine(old[lanes], *(operand[lanes] for operand in operands))
    return old
