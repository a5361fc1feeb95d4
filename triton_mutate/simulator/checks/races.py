"""Finds races within one launch.

Every lane of every access gets a stamp, a number that tells its op, program and lane. Each element remembers the stamp
of its last write, and those of two reads and two atomics from different programs. That is enough to find any two
programs that conflict, in whatever order they ran. A conflict is a race unless atomics order the two accesses.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from triton_mutate.ir.dtypes import bits
from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Operation
from triton_mutate.simulator.checks.happens_before import HappensBefore
from triton_mutate.simulator.faults import KernelFault, Lane, Race, RacingAccess
from triton_mutate.simulator.frame import LaunchState
from triton_mutate.simulator.memory import Allocation, zeros
from triton_mutate.simulator.observer import Check, MemoryAccess

_WARP = 32
_CONFLICTS = {
    Use.READ: (Use.WRITE, Use.ATOMIC),
    Use.WRITE: (Use.WRITE, Use.READ, Use.ATOMIC),
    Use.ATOMIC: (Use.WRITE, Use.READ),
}


@dataclass(frozen=True)
class _Event:
    op: Operation
    use: Use
    programs: np.ndarray
    width: int  # lanes per program


class Races(Check):
    order = 40

    def on_launch(self, launch: LaunchState) -> None:
        self._launch = launch
        self._watched = {
            allocation for allocation, use in launch.uses.items() if use not in (Use.NONE, Use.READ, Use.ATOMIC)
        }
        self._events: list[_Event] = []
        self._starts = np.empty(64, np.int64)  # the first stamp of each event
        self._now = 1
        self._shadows: dict[tuple[Allocation, Use, int], np.ndarray] = {}
        self._barriers: np.ndarray | None = None  # when each program last passed one
        self._order = HappensBefore()

    def on_barrier(self, programs: np.ndarray) -> None:
        if self._barriers is None:
            self._barriers = zeros(math.prod(self._launch.grid), np.int64, sparse=True)
        self._barriers[programs] = self._now

    def on_synchronize(self, programs: np.ndarray, addresses: np.ndarray, acquires: bool, releases: bool) -> None:
        fences = np.zeros(len(programs), np.int64) if self._barriers is None else self._barriers[programs]
        self._order.pending.append((self._now, programs, addresses, fences, acquires, releases))

    def before_access(self, access: MemoryAccess) -> None:
        allocation, active, use = access.allocation, access.active, access.use
        if allocation not in self._watched:
            return
        stored: Any = access.stored
        event = _Event(access.op, use, access.frame.programs, math.prod(active.shape[1:]))
        stamps = active.positions() + self._begin(event)
        for other in _CONFLICTS[use]:
            for slot in (0, 1):
                if (allocation, other, slot) not in self._shadows:
                    continue
                if not (earlier := active.gather(self._shadow(allocation, other, slot))).any():
                    continue
                suspects = earlier != 0
                if use is other is Use.WRITE:  # storing what is there already changes nothing, in any order
                    suspects &= bits(access.contents()) != bits(stored)
                self._check(access, suspects, earlier, stamps, by_lane=Use.WRITE is other and use is not Use.ATOMIC)
        latest = self._shadow(allocation, use, 0)
        if use is Use.WRITE:
            active.scatter(latest, stamps)
            self._check_own_lanes(access, active.gather(latest), stamps, stored)
            return
        displaced = active.gather(latest)
        active.scatter(latest, stamps)
        winners = active.gather(latest)
        for candidates in (displaced, stamps):
            lost = (candidates != winners) & (candidates != 0)
            if lost.any():
                others = self._locate(candidates[lost])[0] != self._locate(winners[lost])[0]
                self._shadow(allocation, use, 1)[active.elements()[lost][others]] = candidates[lost][others]

    def _begin(self, event: _Event) -> int:
        if len(self._events) == len(self._starts):
            self._starts = np.concatenate([self._starts, self._starts])
        start = self._starts[len(self._events)] = self._now
        self._events.append(event)
        self._now += len(event.programs) * event.width
        return start

    def _shadow(self, allocation: Allocation, use: Use, slot: int) -> np.ndarray:
        shadow = self._shadows.get(key := (allocation, use, slot))
        self._shadows[key] = allocation.new_flags(np.int64) if shadow is None else allocation.refined(shadow)
        return self._shadows[key]

    def _event_of(self, stamps: Any) -> Any:
        return self._starts[: len(self._events)].searchsorted(stamps, "right") - 1

    def _locate(self, stamps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The program and the lane of each stamp."""
        first, last = self._event_of([stamps.min(), stamps.max()])
        if first == last:
            rows, lanes = np.divmod(stamps - self._starts[first], self._events[first].width)
            return self._events[first].programs[rows], lanes
        numbers = self._event_of(stamps)
        order = numbers.argsort(kind="stable")
        programs, lanes = np.empty_like(stamps), np.empty_like(stamps)
        for group in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            programs[group], lanes[group] = self._locate(stamps[group])
        return programs, lanes

    def _check(
        self, access: MemoryAccess, suspects: np.ndarray, earlier: np.ndarray, stamps: np.ndarray, by_lane: bool
    ) -> None:
        earlier, stamps = earlier[suspects], stamps[suspects]
        if not earlier.size or self._same_lanes(earlier, stamps):
            return
        (before, lanes_before), (after, lanes_after) = self._locate(earlier), self._locate(stamps)
        racing = before != after
        if racing.any():
            numbers, inverse = np.unique(self._event_of(earlier[racing]), return_inverse=True)
            wide = np.array([self._events[number].width > _WARP for number in numbers])[inverse]
            racing[racing] = ~self._order.holds(2 * before[racing] + wide, earlier[racing], after[racing])
        if by_lane:  # other lanes of one program belong to other warps, which only a barrier waits for
            unfenced = True if self._barriers is None else self._barriers[after] <= earlier
            racing |= (before == after) & (lanes_before != lanes_after) & unfenced
        if racing.any():
            index = racing.argmax()
            raise self._race(access, earlier[index], stamps[index], access.active.elements()[suspects][index])

    def _same_lanes(self, earlier: np.ndarray, stamps: np.ndarray) -> bool:
        """The common case, found quickly: each lane returns to the element that it touched in one earlier access."""
        number = self._event_of(earlier[0])
        then, now = self._events[number], self._events[-1]
        distance = self._starts[len(self._events) - 1] - self._starts[number]
        return then.programs is now.programs and then.width == now.width and bool((stamps - earlier == distance).all())

    def _check_own_lanes(
        self, access: MemoryAccess, winners: np.ndarray, stamps: np.ndarray, stored: np.ndarray
    ) -> None:
        """Lanes of one store may share an element only if they agree on its value."""
        lost = winners != stamps
        if lost.any():
            values = bits(stored).reshape(-1)
            differ = values[stamps.reshape(-1).searchsorted(winners[lost])] != values[lost.reshape(-1)]
            if differ.any():
                index = differ.argmax()
                element = access.active.elements()[lost][index]
                raise self._race(access, stamps[lost][index], winners[lost][index], element)

    def _race(self, access: MemoryAccess, first: int, second: int, element: int) -> KernelFault:
        sides = self._side(first), self._side(second)
        return KernelFault(Race(*sides, access.allocation.region, int(element), self._launch.kernel.synchronizes))

    def _side(self, stamp: int) -> RacingAccess:
        event = self._events[self._event_of(stamp)]
        (program,), (lane,) = self._locate(np.array([stamp]))
        return RacingAccess(Lane(self._launch.program_ids(int(program)), (int(lane),)), event.use, event.op.line)
