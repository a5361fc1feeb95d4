"""What the grader and the debugger see of an exercise, beside its repair. A diagnosis may say nothing else."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from queue import SimpleQueue

from triton_mutate.base.errors import InternalError, UsageError
from triton_mutate.base.workers import SupervisedWorker, WorkerDied
from triton_mutate.debugger.comparing import Parting
from triton_mutate.grader.batch.pool import default_workers
from triton_mutate.grader.feedback.advice import Advice
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.settings import Settings
from triton_mutate.grader.verdict import Verdict

_GRACE_SECONDS = 120


@dataclass(frozen=True)
class Traced:
    """A line on the way to the failure, with the values that count."""

    line: int
    last_line: int
    program: tuple[int, ...]
    values: tuple[str, ...]


@dataclass(frozen=True)
class Observations:
    """All are of the case in `verdict`, which is the one that a prompt gives."""

    verdict: Verdict
    pattern: str | None = None  # of the wrong elements
    advice: Advice | None = None  # from runs with one thing changed
    trace: tuple[Traced, ...] = ()
    parting: Parting | None = None  # the first value that is not as in the repair


def observe_all(pairs: Sequence[tuple[Candidate, str]], settings: Settings, jobs: int | None) -> Iterator[Observations]:
    """For each exercise and its repair, in order."""
    width = min(jobs or default_workers(), len(pairs)) or 1
    idle: SimpleQueue[SupervisedWorker] = SimpleQueue()

    def observe(pair: tuple[Candidate, str]) -> Observations:
        worker = idle.get()
        try:
            worker.send(pair)
            reply = worker.receive(3 * settings.timeout + _GRACE_SECONDS)
        except WorkerDied as died:
            raise InternalError(f"the debugger's worker died or stuck; {died}") from None
        finally:
            idle.put(worker)
        if isinstance(reply, UsageError | InternalError):
            raise reply
        return reply

    with ExitStack() as stack:
        threads = ThreadPoolExecutor(width)
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        for _ in range(width * bool(pairs)):
            worker = SupervisedWorker(f"{__package__}.observer", os.environ | {"OPENBLAS_NUM_THREADS": "1"})
            stack.callback(worker.close)
            worker.send(settings)
            idle.put(worker)
        yield from threads.map(observe, pairs)
