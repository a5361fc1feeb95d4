"""Holds each pointer to the view that it was passed as, even where another argument shares its storage."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from triton_mutate.base.views import ITEM_SIZES, View
from triton_mutate.simulator.faults import BadElement, KernelFault, OutsideAllocation, OutsideView
from triton_mutate.simulator.frame import LaunchState
from triton_mutate.simulator.memory import Allocation, owner_of
from triton_mutate.simulator.observer import MemoryAccess, Observer
from triton_mutate.simulator.views import flags_of


@dataclass(eq=False)
class Reach:
    """The arguments whose pointers have the same range of addresses, and so may reach each other's elements."""

    views: dict[str, View] = field(default_factory=dict)
    _flags: np.ndarray | None = None

    @property
    def name(self) -> str:
        return " or ".join(f"`{name}`" for name in self.views) or "a tensor"

    @property
    def view(self) -> View | None:
        """The view that offsets count from, if there is just one."""
        return next(iter(self.views.values())) if len(set(self.views.values())) == 1 else None

    def spans(self, nbytes: int) -> bool:
        """Whether a kernel may reach all of the storage. A view of one element is the way to pass a bare address."""
        return any(
            view.numel == 1 or math.prod(view.distinct_shape) * ITEM_SIZES[view.dtype] == nbytes
            for view in self.views.values()
        )

    def flags(self, allocation: Allocation) -> np.ndarray:
        """Which of the allocation's units belong to the views."""
        if self._flags is None:
            self._flags = allocation.new_flags(np.bool_)
            for view in self.views.values():
                flags_of(allocation, self._flags, view)[...] = True
        self._flags = allocation.refined(self._flags)
        return self._flags


class ViewBounds(Observer):
    """Its faults count offsets from the argument, as the kernel does, and not from the start of the storage."""

    def __init__(self, reaches: dict[int, Reach], whole_storage: bool) -> None:
        self._reaches, self._whole_storage = reaches, whole_storage

    def on_launch(self, launch: LaunchState) -> None:
        self._bounded = {
            owner: reach
            for owner, reach in self._reaches.items()
            if not (self._whole_storage or reach.spans(launch.allocations[owner].data.size))
        }
        for name in ("on_overrun", "before_access"):  # a stray access may race too, but that is not its cause
            launch.hooks[name].sort(key=lambda hook, name=name: hook != getattr(self, name))  # type: ignore[misc]

    def on_overrun(self, access: MemoryAccess, outside: np.ndarray) -> None:
        if reach := self._reaches.get(owner_of(access.active.low)):
            raise _from_argument(access, reach, OutsideAllocation, outside)

    def before_access(self, access: MemoryAccess) -> None:
        reach = self._bounded.get(owner_of(access.active.low))
        if reach and not (inside := access.active.gather(reach.flags(access.allocation))).all():
            raise _from_argument(access, reach, OutsideView, ~inside)


def _from_argument(access: MemoryAccess, reach: Reach, kind: type[BadElement], bad: np.ndarray) -> KernelFault:
    finding = access.fault(kind, bad).finding
    assert isinstance(finding, BadElement)
    if (view := reach.view) is None:
        return KernelFault(finding)
    start = view.offset * ITEM_SIZES[view.dtype] // access.dtype.itemsize
    region = replace(finding.region, name=reach.name, view=View(view.buffer, view.dtype, 0, view.shape, view.strides))
    return KernelFault(replace(finding, region=region, offset=finding.offset - start))
