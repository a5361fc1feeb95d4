"""How a launch is watched. An observer overrides the hooks that it needs, and the others are never called."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Block, Module, Operation
from triton_mutate.simulator.faults import BadElement, KernelFault
from triton_mutate.simulator.lanes import ActiveLanes
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.values import Value

if TYPE_CHECKING:
    from triton_mutate.simulator.frame import Frame, LaunchState


@dataclass(slots=True, eq=False)
class MemoryAccess:
    """The lanes of one load, store or atomic that point into one allocation."""

    op: Operation
    frame: "Frame"
    use: Use
    allocation: Allocation
    active: ActiveLanes
    dtype: np.dtype
    reads: bool = False  # what was there before matters
    stored: np.ndarray | None = None  # a store's values, one for each active lane

    def contents(self) -> np.ndarray:
        """What the active lanes' elements hold now."""
        return self.active.gather(self.allocation.typed(self.dtype))

    def fault(self, finding: type[BadElement], bad: np.ndarray, use: Use | None = None) -> KernelFault:
        """The fault of the first of the active lanes that are `bad`."""
        lane = self.frame.lane(np.unravel_index(self.active.positions()[bad][0], self.active.shape))
        return KernelFault(finding(lane, use or self.use, self.allocation.region, int(self.active.elements()[bad][0])))


class Observer:
    """Any hook may raise a `KernelFault`. The simulator adds the line."""

    def on_launch(self, launch: "LaunchState") -> None:
        """No program has run yet."""

    def on_block(self, block: Block, frame: "Frame") -> None:
        """The frame's programs enter a block."""

    def on_loop(self, op: Operation, frame: "Frame", trips: np.ndarray) -> None:
        """The frame's programs begin a `for` loop that has so many trips for each, or for all."""

    @staticmethod
    def watches(op: Operation) -> bool:
        """Whether to call `after_op` for this op. It is asked once, however often the op runs."""
        return False

    def after_op(self, op: Operation, frame: "Frame", operands: Sequence[Value], results: Sequence[Value]) -> None:
        """An op has made its values."""

    def on_overrun(self, access: MemoryAccess, outside: np.ndarray) -> None:
        """Some lanes lie outside their allocation. They are left out if a GPU would most likely survive them."""

    def before_access(self, access: MemoryAccess) -> None:
        """Memory is about to be touched. All the lanes lie within the allocation."""

    def after_access(self, access: MemoryAccess) -> None:
        """A store or an atomic has taken effect."""

    def on_barrier(self, programs: np.ndarray) -> None:
        """The warps of each of these programs have waited for each other."""

    def on_synchronize(self, programs: np.ndarray, addresses: np.ndarray, acquires: bool, releases: bool) -> None:
        """Each of these programs has used an address to order its accesses with those of other programs."""

    def on_wait(self, op: Operation, frame: "Frame") -> None:
        """A program has been round a loop that polls memory, and lets the others run."""


class Check(Observer):
    """An observer that looks for one kind of fault. A subclass in `checks/` is on whenever the checks are."""

    order: ClassVar[int] = 100  # where several checks would stop at one access, the lowest does

    @staticmethod
    def applies(module: Module) -> bool:
        """Whether a kernel can have the fault at all. It is asked once for each kernel."""
        return True


class Hooks(dict[str, list[Callable[..., None]]]):
    """Under each hook's name, the methods of the observers that override it."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        for name, numbers in _overriders(tuple(map(type, observers))).items():
            self[name] = [getattr(observers[number], name) for number in numbers]

    def call(self, name: str, *arguments: Any) -> None:
        for hook in self[name]:
            hook(*arguments)


@cache
def _overriders(kinds: tuple[type[Observer], ...]) -> dict[str, list[int]]:
    hooks = {name: hook for name, hook in vars(Observer).items() if name.startswith(("on_", "before_", "after_"))}
    return {
        name: [number for number, kind in enumerate(kinds) if getattr(kind, name) is not hook]
        for name, hook in hooks.items()
    }
