"""Checks that a launch with `launch_pdl` waits before it touches what the launch before may still be writing.

That one may be, once it has called `gdc_launch_dependents`. This needs both launches to share their `Allocation`s.
"""

import math
from collections.abc import Sequence

from triton_mutate.ir.concurrency import is_grid_dependency
from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Operation
from triton_mutate.simulator.faults import StillBeingWritten
from triton_mutate.simulator.frame import Frame, LaunchState
from triton_mutate.simulator.memory import Allocation, zeros
from triton_mutate.simulator.observer import Check, MemoryAccess
from triton_mutate.simulator.values import Value, full


class DependentLaunch(Check):
    def on_launch(self, launch: LaunchState) -> None:
        self._unfinished: set[Allocation] = set()
        for allocation, use in launch.uses.items():
            if allocation.in_flight and launch.options.hardware.dependent_launch:
                self._unfinished.add(allocation)
            allocation.in_flight = launch.kernel.concurrency.launches_dependents and use not in (Use.NONE, Use.READ)
        if self._unfinished:
            self._has_waited = zeros(math.prod(launch.grid), bool, sparse=True)

    @staticmethod
    def watches(op: Operation) -> bool:
        return is_grid_dependency(op, "wait")

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        if self._unfinished:
            self._has_waited[frame.programs] = True

    def before_access(self, access: MemoryAccess) -> None:
        if access.allocation in self._unfinished:
            shape = access.active.shape[1:]
            early = access.active.pick(
                full(~self._has_waited[access.frame.programs].reshape(-1, *(1,) * len(shape)), shape)
            )
            if early.any():
                raise access.fault(StillBeingWritten, early)
