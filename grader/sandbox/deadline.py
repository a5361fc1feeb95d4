"""The time that one verdict may take, and whose fault it is when that runs out."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from triton_mutate.grader.verdict import Failure, Reason, Undecided


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds

    @property
    def remaining(self) -> float:
        return max(self._end - time.monotonic(), 0.0)

    @contextmanager
    def paused(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.extend(time.monotonic() - started)

    def extend(self, seconds: float) -> None:
        self._end += seconds

    def check(self, activity: str, started: float | None = None) -> None:
        """Stop grading if time is up.

        `started` says since when the candidate has been at one step. A step that took most of the time is a hang, and
        fails. Many short steps, as with hundreds of configs or a busy machine, leave the verdict open.
        """
        now = time.monotonic()
        if now < self._end:
            return
        if started is not None and now - started > self.seconds / 2:
            raise Failure(Reason.TIMEOUT, f"{activity} did not finish within {self.seconds:g} s")
        raise Undecided(f"the {self.seconds:g} s ran out during {activity}; a larger --timeout may decide it")
