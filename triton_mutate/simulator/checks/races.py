"""Finds races within one launch.

Every lane of every access gets a stamp, a number that tells its op, program and lane. Each element remembers the stamp
of its last write. For reads and for atomics it remembers three: the last, one from another program, and one from
another warp of the same program. That is enough to find any two that conflict, in whatever order they ran.

A conflict between programs is a race unless atomics order the two accesses. Within a program, it is one if no barrier
comes between them and different threads may make them. The compiler chooses which thread holds a lane, so:

- What one lane stored, only that lane may load or store again.
- In any other conflict, 32 lanes in a row count as one warp, which runs in step. Every warp loads a scalar for itself,
  but only the first stores one. An op that moves values between lanes, such as a reduction, counts as a barrier.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from triton_mutate.ir.concurrency import WARP
from triton_mutate.ir.dtypes import bits
from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Operation
from triton_mutate.simulator.checks.happens_before import HappensBefore
from triton_mutate.simulator.faults import KernelFault, Lane, Race, RacingAccess
from triton_mutate.simulator.frame import Frame, LaunchState
from triton_mutate.simulator.memory import Allocation, zeros
from triton_mutate.simulator.observer import Check, MemoryAccess
from triton_mutate.simulator.values import Value

_LAST, _OTHER_PROGRAM, _OTHER_WARP = range(3)
_EXCHANGES = frozenset(
    """
    tt.reduce tt.scan tt.dot tt.dot_scaled tt.histogram tt.gather tt.trans tt.split tt.join tt.cat
    ttg.convert_layout tt.descriptor_load tt.descriptor_gather
    """.split()
)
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
    every_warp: bool  # it loads a scalar that every warp needs
    dense_axis: int | None  # the one along which its elements are neighbours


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
        self._mixed = any(len(launch.uses[allocation]) > 1 for allocation in self._watched)
        self._has_warps = launch.options.hardware.num_warps > 1
        self._shared_loads = launch.kernel.concurrency.shared_loads if self._mixed and self._has_warps else set()
        self._guesses = launch.kernel.concurrency.guesses if launch.kernel.polls else set()
        self._order = HappensBefore()

    @cached_property
    def _barriers(self) -> np.ndarray:
        """When each program last passed one."""
        return zeros(math.prod(self._launch.grid), np.int64, sparse=True)

    @cached_property
    def _exchanges(self) -> np.ndarray:
        """When each program last passed a barrier, or an op that needs one."""
        return zeros(math.prod(self._launch.grid), np.int64, sparse=True)

    def on_barrier(self, programs: np.ndarray) -> None:
        if self._watched:
            self._barriers[programs] = self._exchanges[programs] = self._now

    @staticmethod
    def watches(op: Operation) -> bool:
        return op.name in _EXCHANGES and max(kind.numel for kind in op.types) > WARP

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        if self._mixed:
            self._exchanges[frame.programs] = self._now

    def on_synchronize(self, programs: np.ndarray, addresses: np.ndarray, acquires: bool, releases: bool) -> None:
        if self._watched:
            self._order.pending.append((self._now, programs, addresses, self._barriers[programs], acquires, releases))

    def before_access(self, access: MemoryAccess) -> None:
        allocation, active, use = access.allocation, access.active, access.use
        if allocation not in self._watched or access.op in self._guesses:
            return
        stored: Any = access.stored
        every_warp = use is Use.READ and access.op in self._shared_loads
        width = math.prod(active.shape[1:])
        event = _Event(
            access.op, use, access.frame.programs, width, every_warp, active.dense_axis(access.dtype.itemsize)
        )
        stamps = active.positions() + self._begin(event)
        for other in _CONFLICTS[use]:
            for slot in (_LAST, _OTHER_PROGRAM, _OTHER_WARP):
                if (allocation, other, slot) not in self._shadows:
                    continue
                if not (earlier := active.gather(self._shadow(allocation, other, slot))).any():
                    continue
                suspects = earlier != 0
                if use is other is Use.WRITE:
                    suspects &= _changes(access)
                self._check(access, other, suspects, earlier, stamps)
        latest = self._shadow(allocation, use, _LAST)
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
                self._keep(access, candidates[lost], winners[lost], lost)

    def _keep(self, access: MemoryAccess, losers: np.ndarray, winners: np.ndarray, lost: np.ndarray) -> None:
        """Remember the accesses that are no longer the last, if the last does not stand for them."""
        if self._same_lanes(losers, winners):
            return
        (programs, lanes), (last_programs, last_lanes) = self._locate(losers), self._locate(winners)
        others = programs != last_programs
        if (other_warp := ~others).any():
            other_warp &= (lanes // WARP != last_lanes // WARP) | self._of_events(losers, lambda then: then.every_warp)
        for slot, kept in ((_OTHER_PROGRAM, others), (_OTHER_WARP, other_warp)):
            if kept.any():
                self._shadow(access.allocation, access.use, slot)[access.active.elements()[lost][kept]] = losers[kept]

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

    def _of_events(self, stamps: np.ndarray, question: Callable[[_Event], bool]) -> np.ndarray:
        if stamps.size and (number := self._event_of(stamps.min())) == self._event_of(stamps.max()):
            return np.full(len(stamps), question(self._events[number]))
        numbers, inverse = np.unique(self._event_of(stamps), return_inverse=True)
        return np.array([question(self._events[number]) for number in numbers], bool)[inverse]

    def _check(
        self, access: MemoryAccess, other: Use, suspects: np.ndarray, earlier: np.ndarray, stamps: np.ndarray
    ) -> None:
        """Check this access against earlier ones of the kind `other`."""
        earlier, stamps = earlier[suspects], stamps[suspects]
        if not earlier.size or self._same_lanes(earlier, stamps):
            return
        (before, lanes_before), (after, lanes_after) = self._locate(earlier), self._locate(stamps)
        racing, own = before != after, before == after
        if racing.any():
            wide = self._of_events(earlier[racing], lambda event: event.width > WARP)
            racing[racing] = ~self._order.holds(2 * before[racing] + wide, earlier[racing], after[racing])
        if other is Use.WRITE and access.use is not Use.ATOMIC:
            racing |= own & (lanes_before != lanes_after) & (self._barriers[after] <= earlier)
        if self._has_warps and own.any() and (own := own & (self._exchanges[after] <= earlier)).any():
            if access.use is Use.WRITE:
                own &= _changes(access)[suspects]
            racing[own] |= self._in_other_warps(earlier[own], lanes_before[own] // WARP != lanes_after[own] // WARP)
        if racing.any():
            index = racing.argmax()
            raise self._race(access, earlier[index], stamps[index], access.active.elements()[suspects][index])

    def _in_other_warps(self, earlier: np.ndarray, lanes_apart: np.ndarray) -> np.ndarray:
        """Whether another warp made each earlier access than makes the present one."""
        now = self._events[-1]

        def is_transposed(then: _Event) -> bool:  # the compiler passes such a tile through shared memory
            return then.use is Use.READ and None not in (axes := {then.dense_axis, now.dense_axis}) and len(axes) > 1

        apart = lanes_apart & ~self._of_events(earlier, is_transposed) | now.every_warp
        # An atomic after a scalar load is let through, since the lock in Triton's layer norm tutorial has one.
        return apart | self._of_events(earlier, lambda then: then.every_warp) if now.use is Use.WRITE else apart

    def _same_lanes(self, earlier: np.ndarray, stamps: np.ndarray) -> bool:
        """The common case, found quickly: each lane returns to the element that it touched in one earlier access."""
        number = self._event_of(earlier[0])
        then, now = self._events[number], self._events[-1]
        if then.programs is not now.programs or then.width != now.width or then.every_warp or now.every_warp:
            return False
        return bool((stamps - earlier == self._starts[len(self._events) - 1] - self._starts[number]).all())

    def _check_own_lanes(
        self, access: MemoryAccess, winners: np.ndarray, stamps: np.ndarray, stored: np.ndarray
    ) -> None:
        """Lanes of one store may share an element only if they agree on its value."""
        lost = winners != stamps
        if lost.any():
            values = bits(stored).reshape(-1)
            differ = values[stamps.reshape(-1).searchsorted(winners[lost])] != values[lost.reshape(-1)]
            differ |= self._launch.options.skips_payload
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
        place = Lane(self._launch.program_ids(int(program)), (int(lane),))
        return RacingAccess(place, event.use, event.op.line, event.every_warp)


def _changes(access: MemoryAccess) -> np.ndarray:
    """Which lanes of a store change their element. Storing what is there already does the same in any order."""
    assert access.stored is not None
    return (bits(access.contents()) != bits(access.stored)) | access.frame.launch.options.skips_payload
