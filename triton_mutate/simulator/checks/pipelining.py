"""Checks that a loop with `num_stages` does not load what its last trip stored.

The compiler starts such a loop's loads some trips ahead, and does not ask whether a store in between changes them.
It leaves alone a loop that has a barrier or another loop in it.
"""

from collections.abc import Sequence

import numpy as np

from triton_mutate.ir.module import Block, Module, Operation, walk
from triton_mutate.simulator.faults import BadElement, FaultKind
from triton_mutate.simulator.frame import Frame, LaunchState
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.messages import describe, describe_lane
from triton_mutate.simulator.observer import Check, MemoryAccess
from triton_mutate.simulator.values import Value

_LEAST_STAGES = 3  # with two, the next load starts at the end of this trip
_LEAST_LANES = 32  # a smaller load is not worth the compiler's while


class LoadedAhead(BadElement):
    kind = FaultKind.RACE


@describe.register
def _loaded_ahead(finding: LoadedAhead) -> str:
    return (
        f"{describe_lane(finding.lane)} loads offset {finding.offset} of {finding.region.name}, which the last trip "
        "stored. With `num_stages`, the load starts before that store"
    )


def _is_pipelined(loop: Operation) -> bool:
    if loop.name != "scf.for" or loop.attributes.get("tt.num_stages", 1) < _LEAST_STAGES:
        return False
    names = {op.name for op in walk(loop.regions[0])}
    return "tt.store" in names and not any(name in ("scf.for", "scf.while") or "barrier" in name for name in names)


class Pipelining(Check):
    @staticmethod
    def applies(module: Module) -> bool:
        return any(map(_is_pipelined, module.ops))

    def on_launch(self, launch: LaunchState) -> None:
        self._bodies = {op.regions[0][0] for op in launch.kernel.module.ops if _is_pipelined(op)}
        self._loads = {op for body in self._bodies for op in body.ops if op.name == "tt.load"}
        self._is_inside = False
        self._last_trip: list[tuple[Allocation, np.ndarray]] = []
        self._this_trip: list[tuple[Allocation, np.ndarray]] = []

    def on_block(self, block: Block, frame: Frame) -> None:
        if block in self._bodies:
            self._is_inside, self._last_trip, self._this_trip = True, self._this_trip, []

    @staticmethod
    def watches(op: Operation) -> bool:
        return _is_pipelined(op)

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        self._is_inside, self._last_trip, self._this_trip = False, [], []

    def before_access(self, access: MemoryAccess) -> None:
        if self._is_inside and access.op.name == "tt.store":
            self._this_trip.append((access.allocation, access.active.elements()))
        elif access.op in self._loads and access.op.types[0].numel >= _LEAST_LANES:
            for allocation, stored in self._last_trip:
                if allocation is access.allocation and (stale := np.isin(access.active.elements(), stored)).any():
                    raise access.fault(LoadedAhead, stale)
