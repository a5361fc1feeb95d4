"""Grades many candidates on all cores."""

import multiprocessing
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Self

from triton_mutate.grader.candidate import Candidate
from triton_mutate.grader.grading import Grader, Result
from triton_mutate.grader.record.sandbox import die_with_parent
from triton_mutate.grader.settings import Device, Settings

_WORTH_WORKERS = 12  # each worker has to import torch first
_MOST_WORKERS = 16
_grader: Grader


class Pool:
    """A grader in this process, which has the GPU if there is one, and for long lists more of them on the CPU."""

    def __init__(self, settings: Settings) -> None:
        self.local = Grader(settings)
        self._workers: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._workers:
            self._workers.shutdown(cancel_futures=True)
        self.local.close()

    @property
    def has_gpu(self) -> bool:
        return self.local.gpu is not None

    def examine(self, candidates: Sequence[Candidate]) -> Iterator[Result]:
        """Results in order, with no timing."""
        cores = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
        if not self._workers and cores > 1 and len(candidates) >= _WORTH_WORKERS:
            settings = replace(self.local.settings, device=Device.CPU, target=self.local.target)
            self._workers = ProcessPoolExecutor(cores, multiprocessing.get_context("spawn"), _start, (settings,))
        if self._workers:
            return self._workers.map(_examine, candidates)
        return (self.local.examine(candidate, timed=False) for candidate in candidates)


def _start(settings: Settings) -> None:
    global _grader
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _grader = Grader(settings, builders=1)


def _examine(candidate: Candidate) -> Result:
    return _grader.examine(candidate)
