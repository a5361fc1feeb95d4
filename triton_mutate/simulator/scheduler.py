"""Runs programs that wait for each other, and finds the waits that cannot end.

A trip round a waiting loop that leaves the loop's state as it was, and all the memory that it read, would repeat for
ever. So its program sleeps until that memory changes. If every resident program sleeps, that is a deadlock.
"""

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from triton_mutate.base.errors import CannotSimulate, LocatedError
from triton_mutate.ir.dtypes import bits
from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Operation
from triton_mutate.simulator.faults import Deadlock, KernelFault
from triton_mutate.simulator.frame import Frame, LaunchState
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.observer import MemoryAccess, Observer

_MOST_INTERRUPTIONS = 32  # in one launch, since each makes others queue


@dataclass(eq=False)
class Trip:
    """One program's trip round a loop that polls memory."""

    op: Operation
    frame: Frame
    reads: list[tuple[MemoryAccess, bytes]] = field(default_factory=list)  # each with what it found
    may_expire: bool = False  # the wait has a time limit
    expired: bool = False

    def saw_what_is_there(self) -> bool:
        return all(access.contents().tobytes() == found for access, found in self.reads)


# Code that may wait. It yields None to let others run, or a trip that it would only repeat.
Waiting = Generator[Trip | None, None, Any]


class Scheduler(Observer):
    def on_launch(self, launch: LaunchState) -> None:
        self._launch = launch
        self._trips: dict[int, list[Trip]] = defaultdict(list)  # those that each program is in, outermost first
        self._asleep: dict[int, Trip] = {}
        self._watchers: dict[Allocation, dict[int, set[int]]] = {}  # the sleepers on each word of 8 bytes
        self._woken: list[tuple[int, Trip]] = []  # a heap: programs mostly wait for earlier ones
        self._before_write: np.ndarray | None = None
        self._interruptions = 0

    def interrupts(self) -> bool:
        """Whether a program whose wait has just ended lets others run, as it may before it has taken a lock."""
        self._interruptions += 1
        return self._interruptions <= _MOST_INTERRUPTIONS

    @contextmanager
    def trip(self, op: Operation, frame: Frame) -> Iterator[Trip]:
        """Note what the frame's one program reads meanwhile."""
        trips = self._trips[int(frame.programs[0])]
        trips.append(Trip(op, frame))
        yield trips[-1]
        trips.pop()

    def before_access(self, access: MemoryAccess) -> None:
        is_read = access.op.results and (access.use is Use.READ or access.op in self._launch.kernel.concurrency.polls)
        if is_read and (trips := self._trips.get(int(access.frame.programs[0]))):
            found = access.contents().tobytes()
            for trip in trips:
                trip.reads.append((access, found))
        is_watched = access.use is not Use.READ and self._watchers.get(access.allocation)
        self._before_write = access.contents() if is_watched else None

    def after_access(self, access: MemoryAccess) -> None:
        if self._before_write is None:
            return
        watchers = self._watchers[access.allocation]
        for word in _words(access, bits(access.contents()) != bits(self._before_write)):
            for program in watchers.pop(word, ()):
                if trip := self._asleep.pop(program, None):
                    heapq.heappush(self._woken, (program, trip))

    def run(self, fresh: Iterator[tuple[int, Waiting]], count: int) -> None:
        """Run `count` programs, each until it waits, with no more of them begun and unfinished than the GPU holds."""
        room = self._launch.options.hardware.resident_programs
        resident: dict[int, Waiting] = {}
        ready: deque[int] = deque()
        turns = itertools.count()
        while count or resident:
            if count and len(resident) < room:
                program, code = next(fresh)
                resident[program] = code
                count -= 1
            elif self._woken:
                program, trip = heapq.heappop(self._woken)
                if trip.saw_what_is_there():
                    self._sleep(program, trip)
                    continue
            elif not ready:
                program = self._expire(count)
            elif next(turns) % 2 or len(ready) == 1:  # every other turn is the oldest's, so an endless loop shows soon
                program = ready.popleft()
            else:
                program = ready[1]
                del ready[1]
            try:
                if repeated := next(resident[program]):
                    self._sleep(program, repeated)
                elif program == next(iter(resident)):
                    ready.appendleft(program)
                else:
                    ready.append(program)
            except StopIteration:
                del resident[program]

    def _sleep(self, program: int, trip: Trip) -> None:
        self._asleep[program] = trip
        for access, _ in trip.reads:
            watchers = self._watchers.setdefault(access.allocation, defaultdict(set))
            for word in _words(access, ...):
                watchers[word].add(program)

    def _expire(self, unstarted: int) -> int:
        """Every resident program sleeps. Returns one whose wait has a time limit."""
        for program, trip in self._asleep.items():
            if trip.may_expire:
                trip.expired = True
                del self._asleep[program]
                return program
        trip = self._asleep[min(self._asleep)]
        error: LocatedError = KernelFault(Deadlock(trip.frame.lane(), len(self._asleep), unstarted))
        if self._launch.options.only is not None:
            error = CannotSimulate("a program waits for one that is not among those being run")
        error.file, error.line = trip.op.file, trip.op.line
        raise error


def _words(access: MemoryAccess, chosen: Any) -> set[int]:
    return set((access.active.elements()[chosen] * access.dtype.itemsize >> 3).ravel().tolist())
