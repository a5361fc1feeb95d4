"""The time that one verdict may take, and whose fault it is when that runs out."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from triton_mutate.grader.verdict import Failure, Reason, Undecided

CHECK_SECONDS = 0.25  # whatever waits must check at least this often
_STALL_SECONDS = 1.0


class Deadline:
    """Time in which this process stood still, as after Ctrl-Z or in a suspended job, does not count.

    Such a stall shows as a gap between two checks that the process did not spend computing.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._checked, self._cpu_when_checked = time.monotonic(), time.process_time()
        self._end = self._checked + seconds
        self._stalls: list[tuple[float, float]] = []  # when each ended, and how long it was

    @property
    def remaining(self) -> float:
        return max(self._end - time.monotonic(), 0.0)

    @contextmanager
    def paused(self) -> Iterator[None]:
        started = self._now()
        yield
        self._checked, self._cpu_when_checked = time.monotonic(), time.process_time()
        self.extend(self._checked - started)

    def extend(self, seconds: float) -> None:
        self._end += seconds

    def check(self, activity: str, started: float | None = None) -> None:
        """Stop grading if time is up.

        `started` says since when the candidate has been at one step. A step that took most of the time is a hang, and
        fails. Many short steps, as with hundreds of configs or a busy machine, leave the verdict open.
        """
        now = self._now()
        if now < self._end:
            return
        if started is not None:
            stalled = sum(min(length, ended - started) for ended, length in self._stalls if ended > started)
            if now - started - stalled > self.seconds / 2:
                raise Failure(Reason.TIMEOUT, f"{activity} did not finish within {self.seconds:g} s")
        raise Undecided(f"the {self.seconds:g} s ran out during {activity}; a larger --timeout may decide it")

    def _now(self) -> float:
        """The time, once any stall since the last check has been made good."""
        now = time.monotonic()
        if now - self._checked < CHECK_SECONDS:  # asking for the CPU time is a system call, and checks are frequent
            return now
        cpu = time.process_time()
        if (idle := (now - self._checked) - (cpu - self._cpu_when_checked)) > _STALL_SECONDS:
            self._stalls.append((now, idle))
            self.extend(idle)
        self._checked, self._cpu_when_checked = now, cpu
        return now
