"""Observers that say which line a wrong result is owed to."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Operation
from triton_mutate.mutator.check.findings import Place
from triton_mutate.mutator.harness.runs import real_path
from triton_mutate.search.cases import DENSE
from triton_mutate.simulator.frame import Frame, LaunchState
from triton_mutate.simulator.observer import MemoryAccess, Observer
from triton_mutate.simulator.values import Value


@dataclass
class Touch:
    """The accesses of one line to one tensor."""

    place: Place
    writes: bool
    address: int  # of the storage
    is_strided: bool
    stores_nan: bool = False


class Trail(Observer):
    """The lines in some files that have touched memory, in the order in which they first did."""

    def __init__(self, files: Collection[str]) -> None:
        self._files, self._kernel = files, ""
        self._touches: dict[tuple[Operation, int], Touch] = {}
        self.undefined_loads: dict[Place, None] = {}  # whose masks were false somewhere, and that have no `other`

    def on_launch(self, launch: LaunchState) -> None:
        self._kernel = launch.kernel.module.name

    def _place(self, op: Operation) -> Place | None:
        file = real_path(op.file or "")
        return Place(self._kernel, file, op.line or 0) if file in self._files else None

    def before_access(self, access: MemoryAccess) -> None:
        op, allocation = access.op, access.allocation
        if not (touch := self._touches.get((op, id(allocation.data)))):
            if not (place := self._place(op)):
                return
            view = allocation.view
            is_strided = bool(view and (view.offset or view.strides != DENSE.strides(view.shape)))
            touch = Touch(place, access.use is not Use.READ, allocation.data.ctypes.data, is_strided)
            self._touches[op, id(allocation.data)] = touch
        if access.stored is not None and access.dtype.kind not in "iub" and not touch.stores_nan:
            touch.stores_nan = bool(np.isnan(access.stored).any())

    @staticmethod
    def watches(op: Operation) -> bool:
        return op.name == "tt.load" and len(op.operands) == 2

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        if results[0].dtype.kind not in "iub" and not operands[1].all() and (place := self._place(op)):
            self.undefined_loads[place] = None

    @property
    def kernels(self) -> set[str]:
        return {touch.place.kernel for touch in self._touches.values()}

    def first(self, wanted: Callable[[Touch], bool]) -> Place | None:
        return next((touch.place for touch in self._touches.values() if wanted(touch)), None)

    def last_store(self, address: int = 0) -> Place | None:
        """To this storage, or else to any."""
        stores = [touch for touch in self._touches.values() if touch.writes] or list(self._touches.values())
        stores = [touch for touch in stores if touch.address == address] or stores
        return stores[-1].place if stores else None


class UndefinedLanes(Observer):
    """Gives the masked lanes of some loads a value that shows, in place of the zero that they mostly have."""

    watches = staticmethod(Trail.watches)

    def __init__(self, places: Collection[Place]) -> None:
        self._lines = {(place.file, place.line) for place in places}

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        if (real_path(op.file or ""), op.line) in self._lines and results[0].dtype.kind not in "iub":
            frame.values[op.results[0]] = np.where(operands[1], results[0], np.array(7, results[0].dtype))
