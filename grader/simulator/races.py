"""Finds races within one launch.

Every lane of every access gets a stamp, a number that tells its op, program and lane. Each element remembers the stamp
of its last write, and those of two reads and two atomics from different programs. That is enough to find any two
programs that conflict, in whatever order they ran. A conflict is a race unless atomics order the two accesses.
"""

import enum
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from triton_mutate.grader.simulator.dtypes import bits
from triton_mutate.grader.simulator.ir import Op
from triton_mutate.grader.simulator.memory import Allocation, zeros
from triton_mutate.grader.simulator.selection import Selection


class Use(enum.Flag):
    NONE = 0
    READ = enum.auto()
    WRITE = enum.auto()
    ATOMIC = enum.auto()

    @property
    def is_repeatable(self) -> bool:
        """Whether a second run would leave memory that is used like this as the first did."""
        return self in (Use.NONE, Use.READ, Use.WRITE)


_WARP = 32
_VERBS = {Use.READ: "reads", Use.WRITE: "writes", Use.ATOMIC: "atomically updates"}
_CONFLICTS = {
    Use.READ: (Use.WRITE, Use.ATOMIC),
    Use.WRITE: (Use.WRITE, Use.READ, Use.ATOMIC),
    Use.ATOMIC: (Use.WRITE, Use.READ),
}


@dataclass(frozen=True)
class Party:
    """One side of a race."""

    op: Op
    verb: str
    program: int
    lane: int


class Race(Exception):
    def __init__(self, first: Party, second: Party, element: int) -> None:
        self.first, self.second, self.element = first, second, element


@dataclass(frozen=True)
class _Event:
    op: Op
    use: Use
    programs: np.ndarray
    width: int  # lanes per program


class Detector:
    def __init__(self, uses: dict[Allocation, Use], programs: int) -> None:
        self._uses = uses
        self._programs = programs
        self._events: list[_Event] = []
        self._starts = np.empty(64, np.int64)  # the first stamp of each event
        self._now = 1
        self._shadows: dict[tuple[Allocation, Use, int], np.ndarray] = {}
        self._barriers: np.ndarray | None = None  # when each program last passed one
        self._order = _Order()

    def watches(self, allocation: Allocation) -> bool:
        return self._uses.get(allocation, Use.NONE) not in (Use.NONE, Use.READ, Use.ATOMIC)

    def refine(self, allocation: Allocation, unit: int) -> None:
        for key, shadow in self._shadows.items():
            if key[0] is allocation:
                self._shadows[key] = shadow.repeat(allocation.unit // unit)

    def barrier(self, programs: np.ndarray) -> None:
        if self._barriers is None:
            self._barriers = zeros(self._programs, np.int64, sparse=True)
        self._barriers[programs] = self._now

    def synchronize(self, programs: np.ndarray, addresses: np.ndarray, acquires: bool, releases: bool) -> None:
        fences = np.zeros(len(programs), np.int64) if self._barriers is None else self._barriers[programs]
        self._order.pending.append((self._now, programs, addresses, fences, acquires, releases))

    def access(
        self, op: Op, use: Use, allocation: Allocation, selection: Selection, programs: np.ndarray, stored: Any = None
    ) -> None:
        """Note an access, before it takes effect. Raises `Race`. A write gives the values that it stores."""
        event = _Event(op, use, programs, math.prod(selection.shape[1:]))
        stamps = selection.positions() + self._begin(event)
        for other in _CONFLICTS[use]:
            for slot in (0, 1):
                shadow = self._shadows.get((allocation, other, slot))
                if shadow is None or not (earlier := selection.gather(shadow)).any():
                    continue
                suspects = earlier != 0
                if use is other is Use.WRITE:  # storing what is there already changes nothing, in any order
                    suspects &= bits(selection.gather(allocation.typed(stored.dtype))) != bits(stored)
                self._check(selection, suspects, earlier, stamps, by_lane=Use.WRITE is other and use is not Use.ATOMIC)
        latest = self._shadow(allocation, use, 0)
        if use is Use.WRITE:
            selection.scatter(latest, stamps)
            self._check_own_lanes(selection, selection.gather(latest), stamps, stored)
            return
        displaced = selection.gather(latest)
        selection.scatter(latest, stamps)
        winners = selection.gather(latest)
        for candidates in (displaced, stamps):
            lost = (candidates != winners) & (candidates != 0)
            if lost.any():
                others = self._locate(candidates[lost])[0] != self._locate(winners[lost])[0]
                self._shadow(allocation, use, 1)[selection.elements()[lost][others]] = candidates[lost][others]

    def _begin(self, event: _Event) -> int:
        if len(self._events) == len(self._starts):
            self._starts = np.concatenate([self._starts, self._starts])
        start = self._starts[len(self._events)] = self._now
        self._events.append(event)
        self._now += len(event.programs) * event.width
        return start

    def _shadow(self, allocation: Allocation, use: Use, slot: int) -> np.ndarray:
        if (allocation, use, slot) not in self._shadows:
            self._shadows[allocation, use, slot] = allocation.new_flags(np.int64)
        return self._shadows[allocation, use, slot]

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
        self, selection: Selection, suspects: np.ndarray, earlier: np.ndarray, stamps: np.ndarray, by_lane: bool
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
            raise Race(self._party(earlier[index]), self._party(stamps[index]), selection.elements()[suspects][index])

    def _same_lanes(self, earlier: np.ndarray, stamps: np.ndarray) -> bool:
        """The common case, found quickly: each lane returns to the element that it touched in one earlier access."""
        number = self._event_of(earlier[0])
        then, now = self._events[number], self._events[-1]
        distance = self._starts[len(self._events) - 1] - self._starts[number]
        return then.programs is now.programs and then.width == now.width and bool((stamps - earlier == distance).all())

    def _check_own_lanes(
        self, selection: Selection, winners: np.ndarray, stamps: np.ndarray, stored: np.ndarray
    ) -> None:
        """Lanes of one store may share an element only if they agree on its value."""
        lost = winners != stamps
        if lost.any():
            values = bits(stored).reshape(-1)
            differ = values[stamps.reshape(-1).searchsorted(winners[lost])] != values[lost.reshape(-1)]
            if differ.any():
                index = differ.argmax()
                parties = self._party(stamps[lost][index]), self._party(winners[lost][index])
                raise Race(*parties, selection.elements()[lost][index])

    def _party(self, stamp: int) -> Party:
        event = self._events[self._event_of(stamp)]
        program, lane = self._locate(np.array([stamp]))
        return Party(event.op, _VERBS[event.use], int(program[0]), int(lane[0]))


class _Order:
    """What happens before what, as vector clocks. They are worked out only when a conflict asks for them.

    One thread of a program does a release, and before Triton 3.9 it does not wait for the other warps. So a clock has
    two entries for each program: one for accesses that fit its first warp, and one for wider ones, which a release
    covers only up to the last barrier.
    """

    def __init__(self) -> None:
        self.pending: list[tuple[int, np.ndarray, np.ndarray, np.ndarray, bool, bool]] = []
        self._seen: dict[int, np.ndarray] = {}  # by program: before which stamp it has seen each entry's accesses
        self._published: dict[int, np.ndarray] = {}  # the same, by the address of an atomic

    def holds(self, entries: np.ndarray, stamps: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Whether each earlier access is ordered before what its partner, a program in `after`, does now."""
        self._catch_up()
        ordered = np.zeros(len(after), bool)
        for program in self._seen.keys() & set(np.unique(after).tolist()):
            mine = (after == program) & (entries < len(self._seen[program]))
            ordered[mine] = stamps[mine] < self._seen[program][entries[mine]]
        return ordered

    def _catch_up(self) -> None:
        for now, programs, addresses, fences, acquires, releases in self.pending:
            for program, address, fence in zip(programs.tolist(), addresses.tolist(), fences.tolist(), strict=True):
                if acquires and address in self._published:
                    self._seen[program] = _latest(self._published[address], self._seen.get(program))
                if releases:
                    own = np.zeros(2 * program + 2, np.int64)
                    own[-2:] = now, fence
                    self._published[address] = _latest(own, self._seen.get(program), self._published.get(address))
        self.pending.clear()


def _latest(*clocks: np.ndarray | None) -> np.ndarray:
    present = [clock for clock in clocks if clock is not None]
    joined = np.zeros(max(map(len, present)), np.int64)
    for clock in present:
        np.maximum(joined[: len(clock)], clock, out=joined[: len(clock)])
    return joined
