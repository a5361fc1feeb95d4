"""Grades many candidates at once: one warm worker on each core, and each GPU timing for one of them at a time."""

import abc
import os
import queue
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from triton_mutate.base.errors import UsageError
from triton_mutate.base.processes import usable_cores
from triton_mutate.base.workers import SupervisedWorker, WorkerDied
from triton_mutate.capture.target import DEFAULT_TARGET
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.gpu.device import Gpu, choose_gpu
from triton_mutate.grader.gpu.jobs import SanitizerJob, TimingJob
from triton_mutate.grader.grade import Result, UnprovenMutant
from triton_mutate.grader.settings import Settings
from triton_mutate.grader.verdict import Outcome, Verdict
from triton_mutate.seeds import Op

_GRACE_SECONDS = 120  # beyond a verdict's own time limit, for importing torch on a busy machine
_MOST_WORKERS = 32
_LONGEST_RUN = 128


class Graders(abc.ABC):
    """The base of the pools, which grade candidates side by side. It is safe to use from several threads."""

    gpu_name: str | None  # of those that speed is measured on

    def __init__(self, settings: Settings, width: int) -> None:
        self.settings, self.width = settings, width
        self._threads = ThreadPoolExecutor(width, "grader")

    @property
    def has_gpu(self) -> bool:
        return self.gpu_name is not None

    @property
    def target_name(self) -> str:
        return self.gpu_name or (self.settings.target or DEFAULT_TARGET).name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def submit(self, candidate: Candidate, timed: bool = True) -> Future[Result]:
        return self._threads.submit(self._grade, candidate, timed)

    def grade_all(self, candidates: Iterable[Candidate], timed: bool = False) -> Iterator[Result]:
        """Results in the candidates' order."""
        runs: list[list[Candidate]] = []
        open_runs: dict[Op, int] = {}
        places = []
        for candidate in candidates:
            # The mutants of a harvested op go to one worker, which then works out that op's answers only once.
            number = open_runs.get(candidate.op) if isinstance(candidate, UnprovenMutant) else None
            if number is None or len(runs[number]) >= _LONGEST_RUN:
                number = len(runs)
                runs.append([])
            if isinstance(candidate, UnprovenMutant):
                open_runs[candidate.op] = number
            places.append((number, len(runs[number])))
            runs[number].append(candidate)
        futures = [self._threads.submit(self._grade_run, run, timed) for run in runs]
        return (futures[number].result()[place] for number, place in places)

    def _grade_run(self, candidates: list[Candidate], timed: bool) -> list[Result]:
        return [self._grade(candidate, timed) for candidate in candidates]

    @abc.abstractmethod
    def _grade(self, candidate: Candidate, timed: bool) -> Result: ...


def grader_failed(candidate: Candidate, why: object) -> Result:
    return Result(Verdict(candidate.op.name, candidate.task, Outcome.ERROR, f"the grader failed: {why}"))


def default_workers(pools: int = 1) -> int:
    """One for each core, shared out among the pools on this machine."""
    return min(max(usable_cores() // pools, 1), _MOST_WORKERS)


class Pool(Graders):
    """Workers on this machine. They start when they are first needed."""

    def __init__(self, settings: Settings | None = None, workers: int | None = None) -> None:
        super().__init__(settings or Settings(), workers or default_workers())
        self._gpus = _all_gpus(self.settings)
        self._greeting = self._gpus[0].greeting if self._gpus else None
        self.gpu_target = self._greeting.target if self._greeting else None
        self.gpu_name = self.gpu_target.name if self.gpu_target else None
        self._free_gpus: queue.SimpleQueue[Gpu] = queue.SimpleQueue()
        for gpu in self._gpus:
            self._free_gpus.put(gpu)
        self._idle: list[tuple[SupervisedWorker, Op]] = []  # each with the op that it graded last
        self._choosing = threading.Lock()
        self._all: set[SupervisedWorker] = set()
        self._closed = False

    def close(self) -> None:
        self._closed = True
        super().close()
        for worker in list(self._all):
            worker.close()
        for gpu in self._gpus:
            gpu.close()

    def _grade(self, candidate: Candidate, timed: bool) -> Result:
        """A worker that dies or sticks is replaced. Its candidate gets one more try, in case it was not to blame."""
        why = "the pool was closed"
        for _ in range(2):
            if self._closed:
                break
            worker = self._take_idle(candidate.op) or self._start_worker()
            try:
                reply = self._converse(worker, (candidate, timed))
            except WorkerDied as died:
                self._all.discard(worker)
                why = f"its worker died or stuck, twice; {died}"
                continue
            self._idle.append((worker, candidate.op))
            if isinstance(reply, UsageError):
                raise reply
            return reply
        return grader_failed(candidate, why)

    def _take_idle(self, op: Op) -> SupervisedWorker | None:
        with self._choosing:
            best = max(range(len(self._idle)), key=lambda index: (self._idle[index][1] is op, index), default=None)
            return None if best is None else self._idle.pop(best)[0]

    def _start_worker(self) -> SupervisedWorker:
        worker = SupervisedWorker("triton_mutate.grader.batch.pool_worker", os.environ | {"OPENBLAS_NUM_THREADS": "1"})
        self._all.add(worker)
        worker.send((self.settings, self._greeting))
        return worker

    def _converse(self, worker: SupervisedWorker, message: Any) -> Any:
        worker.send(message)
        while isinstance(reply := worker.receive(self.settings.timeout + _GRACE_SECONDS), TimingJob | SanitizerJob):
            gpu = self._free_gpus.get()
            try:
                worker.send(gpu.run(reply, self.settings.timeout))
            finally:
                self._free_gpus.put(gpu)
        return reply


def _all_gpus(settings: Settings) -> list[Gpu]:
    """Every GPU of the same model as the first."""
    if not (first := choose_gpu(settings)):
        return []
    with ThreadPoolExecutor() as starters:
        return [first, *starters.map(Gpu, first.greeting.twins)]
