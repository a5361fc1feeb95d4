"""Loads, stores and atomics, with every check on them."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from triton_mutate.grader.simulator.dtypes import bits
from triton_mutate.grader.simulator.ir import Op
from triton_mutate.grader.simulator.memory import ADDRESS_BITS, Allocation, owner_of
from triton_mutate.grader.simulator.races import Race, Use
from triton_mutate.grader.simulator.selection import Selection
from triton_mutate.grader.simulator.values import Pointers, full
from triton_mutate.grader.verdict import Failure, Reason, Undecided, Unsupported

if TYPE_CHECKING:
    from triton_mutate.grader.simulator.frame import Frame

_MAPPED_BYTES = 2**21  # a GPU maps memory in pages of this size, so it seldom notices a smaller overrun
_VERBS = {Use.READ: "reads", Use.WRITE: "writes", Use.ATOMIC: "updates"}


class Access:
    """One op's access to memory, by all the programs of a frame."""

    def __init__(self, op: Op, frame: "Frame", dtype: np.dtype, pointers: Pointers, mask: np.ndarray | None) -> None:
        self._op, self._frame, self._launch = op, frame, frame.launch
        self._dtype, self._pointers, self._mask = dtype, pointers, mask

    def load(self, other: np.ndarray | None, use: Use = Use.READ) -> np.ndarray:
        shape = self._pointers.shape
        result = np.zeros((1,) * (len(shape) + 1), self._dtype) if other is None else other
        for allocation, selection in self._targets(use):
            if allocation.unit < self._dtype.itemsize:
                pieces = self._in_pieces(allocation.unit)
                loaded = pieces.load(None if other is None else pieces._split(other), use)
                return np.ascontiguousarray(full(loaded, pieces._pointers.shape)).view(self._dtype)[..., 0]
            self._require_written(allocation, selection, use)
            self._watch(allocation, selection, use)
            result = selection.place(selection.gather(allocation.typed(self._dtype)), result)
        return result

    def store(self, values: np.ndarray) -> None:
        for allocation, selection in self._targets(Use.WRITE):
            if allocation.unit < self._dtype.itemsize:
                pieces = self._in_pieces(allocation.unit)
                return pieces.store(pieces._split(values))
            picked, memory = selection.pick(values), allocation.typed(self._dtype)
            if allocation.read_only:
                self._require_unchanged(allocation, selection, selection.gather(memory), picked)
            self._watch(allocation, selection, Use.WRITE, picked)
            selection.scatter(memory, picked)
            if allocation.stores is not None:
                np.add.at(allocation.stores, selection.elements(), 1)
            if allocation.written is not None:
                selection.scatter(allocation.written, True)

    def update(
        self, combine: Callable[..., np.ndarray], *operands: np.ndarray, wanted: bool, reads: bool = True
    ) -> np.ndarray:
        """Replace each element by `combine(old, *operands)`, lane after lane, and return the old values if `wanted`."""
        result = np.zeros((1,) * (len(self._pointers.shape) + 1), self._dtype)
        for allocation, selection in self._targets(Use.ATOMIC):
            if allocation.unit < self._dtype.itemsize:
                raise Unsupported(f"the simulator lacks atomics wider than the elements of {allocation.name}")
            if reads:
                self._require_written(allocation, selection, Use.ATOMIC)
            self._watch(allocation, selection, Use.ATOMIC)
            memory, elements = allocation.typed(self._dtype), selection.elements()
            before = selection.gather(memory) if allocation.read_only else None
            picked = [selection.pick(operand).reshape(-1) for operand in operands]
            if isinstance(combine, np.ufunc) and not wanted:
                combine.at(memory, elements.reshape(-1), *picked)
            else:
                old = _one_by_one(memory, elements.reshape(-1), combine, picked)
                result = selection.place(old.reshape(elements.shape), result)
            if before is not None:
                self._require_unchanged(allocation, selection, before, selection.gather(memory))
            if allocation.written is not None:
                selection.scatter(allocation.written, True)
        return result

    def synchronize(self, acquires: bool, releases: bool) -> None:
        """Let this access order the accesses of different programs."""
        if self._launch.kernel.synchronizes and (acquires or releases):
            shape, count = self._pointers.shape, len(self._frame.programs)
            active = full(np.ones(1, bool) if self._mask is None else self._mask, shape, count).nonzero()
            addresses = full(self._pointers.addresses(), shape, count)[active]
            self._launch.races.synchronize(self._frame.programs[active[0]], addresses, acquires, releases)

    def _targets(self, use: Use, mask: np.ndarray | None = None) -> Iterator[tuple[Allocation, Selection]]:
        """The allocations that the active lanes point into, each with its lanes, which are all in bounds."""
        pointers, size = self._pointers, self._dtype.itemsize
        mask = self._mask if mask is None else mask
        selection = Selection(pointers, mask, len(self._frame.programs))
        if selection.empty:
            return
        owner = owner_of(selection.low)
        if owner != owner_of(selection.high):
            owners = owner_of(pointers.addresses())
            each = np.unique(selection.pick(owners))
            if len(each) == 1:
                raise Failure(Reason.OUT_OF_BOUNDS, "a pointer overflows 64 bits")
            for owner in each:
                yield from self._targets(use, owners == owner if mask is None else mask & (owners == owner))
            return
        allocation = self._launch.allocations.get(owner)
        if allocation is None:
            if self._launch.kernel.makes_pointers:
                raise Undecided("the simulator cannot follow an address that was passed as an integer")
            who = self._who(selection, np.ones(selection.positions().shape, bool))
            raise Failure(Reason.OUT_OF_BOUNDS, f"{who} {_VERBS[use]} through a pointer that leads to no tensor")
        start = owner << ADDRESS_BITS
        if not selection.bind(start, size):
            raise Failure(Reason.RUNTIME_ERROR, f"a pointer into {allocation.name} is not aligned to its {size} bytes")
        if selection.low < start or selection.high + size > start + allocation.data.size:
            if (
                not self._launch.conduct.checks
                and max(start - selection.low, selection.high - start - allocation.data.size) < _MAPPED_BYTES
            ):
                addresses = pointers.addresses() - start
                inside = (addresses >= 0) & (addresses + size <= allocation.data.size)
                yield from self._targets(use, inside if mask is None else mask & inside)
                return
            elements = selection.elements()
            outside = (elements < 0) | (elements >= allocation.data.size // size)
            self._fail(Reason.OUT_OF_BOUNDS, allocation, selection, outside, use, f"which {allocation.extent}")
        if allocation.unit > size:
            self._launch.races.refine(allocation, size)
            allocation.refine(size)
        if allocation.unit == size and allocation.inside is not None and self._launch.conduct.checks:
            inside = selection.gather(allocation.inside)
            if not inside.all():
                why = f"which lies in its storage but is none of its elements: it {allocation.extent}"
                self._fail(Reason.OUT_OF_BOUNDS, allocation, selection, ~inside, use, why)
        yield allocation, selection

    def _in_pieces(self, unit: int) -> "Access":
        """The same access to narrower elements, which lie along a new last axis."""
        old = self._pointers
        irregular = None if old.irregular is None else old.irregular[..., None]
        pointers = Pointers(old.base, (*old.shape, self._dtype.itemsize // unit), (*old.strides, unit), irregular)
        mask = None if self._mask is None else self._mask[..., None]
        return Access(self._op, self._frame, np.dtype(f"i{unit}"), pointers, mask)

    def _split(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(values)[..., None].view(self._dtype)

    def _require_written(self, allocation: Allocation, selection: Selection, use: Use) -> None:
        if (
            self._launch.conduct.checks
            and allocation.written is not None
            and not (written := selection.gather(allocation.written)).all()
        ):
            self._fail(Reason.UNINITIALIZED, allocation, selection, ~written, use, "which nothing has written yet")

    def _require_unchanged(
        self, allocation: Allocation, selection: Selection, old: np.ndarray, new: np.ndarray
    ) -> None:
        if self._launch.conduct.checks and (changed := bits(old) != bits(new)).any():
            self._fail(Reason.INPUT_MODIFIED, allocation, selection, changed, Use.WRITE, "which is an input")

    def _watch(self, allocation: Allocation, selection: Selection, use: Use, stored: np.ndarray | None = None) -> None:
        if not self._launch.races.watches(allocation):
            return
        try:
            self._launch.races.access(self._op, use, allocation, selection, self._frame.programs, stored)
        except Race as race:
            first, second, name = race.first, race.second, self._launch.program_name
            element = f"offset {race.element} of {allocation.name}"
            where = f" on line {first.op.line}" if first.op.line else ""
            if first.program != second.program:
                message = (
                    f"{name(second.program)} {second.verb} {element}, which {name(first.program)} {first.verb}{where}. "
                    "Programs run in any order, so the result depends on luck"
                )
                if self._launch.kernel.synchronizes:
                    message += ". An atomic orders them only if it is not relaxed, and a barrier comes before a release"
            else:
                message = (
                    f"in {name(first.program)}, lane {second.lane} {second.verb} {element}, which lane {first.lane} "
                    f"{first.verb}{where}, with no barrier between. Other warps may hold those lanes"
                )
            raise Failure(Reason.RACE, message) from None

    def _fail(
        self, reason: Reason, allocation: Allocation, selection: Selection, bad: np.ndarray, use: Use, why: str
    ) -> NoReturn:
        offset = selection.elements()[bad][0]
        raise Failure(reason, f"{self._who(selection, bad)} {_VERBS[use]} offset {offset} of {allocation.name}, {why}")

    def _who(self, selection: Selection, bad: np.ndarray) -> str:
        return self._frame.lane_name(np.unravel_index(selection.positions()[bad][0], selection.shape))


def _one_by_one(
    memory: np.ndarray, elements: np.ndarray, combine: Callable[..., np.ndarray], operands: list[np.ndarray]
) -> np.ndarray:
    """Apply updates in order. Each round takes the next update of every element."""
    old = np.empty(len(elements), memory.dtype)
    order = elements.argsort(kind="stable")
    turn = np.arange(len(order)) - elements[order].searchsorted(elements[order])
    for lanes in np.split(order[turn.argsort(kind="stable")], np.bincount(turn).cumsum()[:-1]):
        old[lanes] = memory[elements[lanes]]
        memory[elements[lanes]] = combine(old[lanes], *(operand[lanes] for operand in operands))
    return old
