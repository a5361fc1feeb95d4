"""Forks the processes that run tests, and survives their deaths.

On the simulator the tests are collected once, here, and each job gets a fresh fork. A CUDA context does not survive a
fork, and collecting often makes one. So on a GPU each fork collects for itself, and takes jobs while it is fit.
"""

import contextlib
import gc
import importlib
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NoReturn

import pytest

from triton_mutate.base.errors import UsageError
from triton_mutate.base.processes import die_with_parent, kill_group
from triton_mutate.live.simulation import Live
from triton_mutate.mutator.suite.dependencies import ReadFiles
from triton_mutate.mutator.suite.patching import Patcher
from triton_mutate.mutator.suite.runner import Report, Runner, SuiteJob
from triton_mutate.mutator.suite.session import BaselineError, take_over_pytest


@dataclass(frozen=True)
class Lost:
    """A job that gave no report."""

    timed_out: bool


@dataclass(eq=False)
class _Worker:
    pid: int
    connection: Connection
    scratch: str
    job: SuiteJob | None = None
    deadline: float = 0.0
    jobs_done: int = 0


class Workers:
    def __init__(
        self, arguments: Sequence[str], sources: Mapping[Path, str], live: Live | None, count: int, log: Path
    ) -> None:
        self.count = count
        self._arguments, self._sources, self._live, self._log = arguments, sources, live, log
        self._runner: Runner | None = None
        self._patcher: Patcher | None = None
        self._workers: list[_Worker] = []
        self.read_files = ReadFiles()

    def open(self, work: Callable[[], None]) -> None:
        """Call `work`, during which `run` may be used."""
        try:
            if self._live:
                self._in_session(work)
            else:
                work()
        finally:
            for worker in list(self._workers):
                self._retire(worker)

    def warm_up(self, reports: Sequence[Report]) -> None:
        """Do here, once, what every fork would otherwise do again."""
        if self._live and self._patcher:
            for report in reports:
                self._live.front_end.texts.update(report.compiled)
                for name, file in report.modules.items():
                    with contextlib.suppress(Exception):
                        if name not in sys.modules and file:
                            importlib.import_module(name)
            self._patcher.index()
            self._patcher.warm_up()
            gc.freeze()

    def run(self, queue: deque[tuple[SuiteJob, float]]) -> Iterator[tuple[SuiteJob, Report | Lost]]:
        """Do the queue's jobs, each within its seconds. More may be added meanwhile."""
        while queue or any(worker.job for worker in self._workers):
            while queue and sum(worker.job is not None for worker in self._workers) < self.count:
                worker = next((idle for idle in self._workers if idle.job is None), None) or self._fork()
                worker.job, seconds = queue.popleft()
                worker.deadline = time.monotonic() + seconds
                worker.connection.send(worker.job)
            busy = [worker for worker in self._workers if worker.job]
            patience = min(min(worker.deadline for worker in busy) - time.monotonic(), 60)
            ready = wait([worker.connection for worker in busy], max(patience, 0))
            for worker in busy:
                if worker.job and (worker.connection in ready or time.monotonic() > worker.deadline):
                    job, result = worker.job, self._collect(worker, worker.connection in ready)
                    if isinstance(result, Report) and result.doubtful and worker.jobs_done > 1:
                        queue.appendleft((job, 3600))  # an earlier mutant may be to blame
                    else:
                        yield job, result

    def _collect(self, worker: _Worker, is_ready: bool) -> Report | Lost:
        result: Any = Lost(timed_out=not is_ready)
        if is_ready:
            with contextlib.suppress(EOFError, ConnectionError):
                result, paths = worker.connection.recv()
                self.read_files.add(paths)
        if isinstance(result, Exception):
            raise result
        worker.job, worker.jobs_done = None, worker.jobs_done + 1
        if self._live or isinstance(result, Lost) or result.tainted:
            self._retire(worker)
        return result

    def _fork(self) -> _Worker:
        ours, theirs = multiprocessing.Pipe()
        scratch = tempfile.mkdtemp(prefix="triton-mutate-")
        if (pid := os.fork()) == 0:
            self._work(theirs, scratch)
        theirs.close()
        self._workers.append(_Worker(pid, ours, scratch))
        return self._workers[-1]

    def _work(self, connection: Connection, scratch: str) -> NoReturn:
        def serve() -> None:
            while self._runner:
                job = connection.recv()
                self.read_files.listening = job.site is None  # only the baseline's count
                report = self._runner.do(job)
                paths = self.read_files.paths if job.site is None else ()
                connection.send((report, [path for path in paths if not path.startswith(scratch)]))

        try:
            os.setpgid(0, 0)
            die_with_parent()
            os.environ["PYTEST_DEBUG_TEMPROOT"] = scratch
            if self._runner:
                serve()
            else:
                self._in_session(serve)
        except (UsageError, BaselineError) as error:
            connection.send((error, []))
        finally:
            os._exit(1)

    def _retire(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        kill_group(worker.pid)
        worker.connection.close()
        shutil.rmtree(worker.scratch, ignore_errors=True)

    def _in_session(self, work: Callable[[], None]) -> None:

        def begin(session: pytest.Session) -> None:
            self._patcher = Patcher(self._sources)
            self._runner = Runner(session, self._patcher, self._live)
            work()

        take_over_pytest(self._arguments, begin, self._log)
