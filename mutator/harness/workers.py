"""Forks the processes that run tests, and survives their deaths.

On the simulator the tests are collected once, here, and each task gets a fresh fork. A CUDA context does not survive a
fork, and collecting often makes one. So on a GPU each fork collects for itself, and takes tasks while it is fit.
A task that must act before anything is imported goes to a spare, which was forked before collection.
"""

import contextlib
import gc
import importlib
import math
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NoReturn

from triton_mutate.base.errors import InternalError, UsageError
from triton_mutate.live.simulation import Live
from triton_mutate.mutator.harness.forks import Fork, Lost, fork, in_fork
from triton_mutate.mutator.harness.runner import Runner
from triton_mutate.mutator.harness.runs import LaunchLog, real_path
from triton_mutate.mutator.harness.session import BaselineError, take_over_pytest


@dataclass
class Context:
    """What a task has in its process."""

    runner: Runner
    note: Callable[[Any], None]  # tells the parent something, and earns the task its seconds anew
    is_used: bool = False  # other tasks ran here before
    is_spoiled: bool = False  # and none may after


@dataclass(frozen=True)
class Task:
    """On a GPU, and with `prepare`, `work` is pickled. `on_note` and `on_end` run in the parent."""

    work: Callable[[Context], Any]
    on_end: Callable[[Any], None]  # takes what `work` returned, or `Lost`
    seconds: float = math.inf
    on_note: Callable[[Any], None] = lambda note: None
    prepare: Callable[[LaunchLog], Sequence[str]] | None = None  # runs before any import; returns pytest's arguments
    may_fail: bool = False  # an error of ours in it makes it `Lost`, and does not end the whole run


@dataclass(frozen=True)
class Imports:
    """What a fork imported and compiled."""

    modules: dict[str, str] = field(default_factory=dict)  # with their files
    compiled: dict[Any, str] = field(default_factory=dict)

    @classmethod
    def so_far(cls, live: Live | None) -> "Imports":
        files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
        modules = {name: file for name, file in files.items() if isinstance(file, str)}
        return cls(modules, live.front_end.texts if live else {})

    def repeat(self, live: Live) -> None:
        """Do here, once, what every fork would otherwise do again."""
        live.front_end.texts.update(self.compiled)
        for name in self.modules:
            with contextlib.suppress(Exception):
                if name not in sys.modules:
                    importlib.import_module(name)
        gc.freeze()


def imported_copy(file: Path, imports: Sequence[Imports]) -> str | None:
    """The file that was imported in this one's place, as from an installed copy of its package."""
    if any(real_path(path) == real_path(file) for part in imports for path in part.modules.values()):
        return None
    parts, folder = [file.name], Path(real_path(file)).parent
    while (folder / "__init__.py").exists() and folder.name:
        parts, folder = [folder.name, *parts], folder.parent
    name = ".".join(parts).removesuffix(".py").removesuffix(".__init__")
    return next((real_path(part.modules[name]) for part in imports if name in part.modules), None)


@dataclass(eq=False)
class _Worker:
    process: Fork
    scratch: str
    is_spare: bool = False
    task: Task | None = None
    deadline: float = 0.0


class Workers:
    def __init__(self, arguments: Sequence[str], live: Live | None, count: int, log: Path) -> None:
        self.count, self.live, self.arguments = count, live, arguments
        self.launch_log = LaunchLog(live)
        self.runner: Runner | None = None  # only on the simulator
        self._log = log
        self._workers: list[_Worker] = []
        self._queue: deque[Task] = deque()

    def open(self, work: Callable[[], None], with_spares: bool = True) -> None:
        """Call `work`, during which tasks may be run."""

        def begin(runner: Runner) -> None:
            self.runner = runner
            gc.freeze()
            work()

        try:
            if self.live:
                for _ in range(self.count * with_spares):
                    self._fork(self._serve_as_spare, is_spare=True)
                self._in_session(self.arguments, begin)
            else:
                work()
        finally:
            for worker in list(self._workers):
                self._retire(worker)

    def submit(self, task: Task, first: bool = False) -> None:
        (self._queue.appendleft if first else self._queue.append)(task)

    def finish(self) -> None:
        """Do all the tasks. Their callbacks may submit more."""
        while self._queue or any(worker.task for worker in self._workers):
            while self._queue and sum(worker.task is not None for worker in self._workers) < self.count:
                self._start(self._queue.popleft())
            busy = [worker for worker in self._workers if worker.task]
            patience = min(min(worker.deadline for worker in busy) - time.monotonic(), 60)
            ready = wait([worker.process.connection for worker in busy], max(patience, 0))
            for worker in busy:
                if worker.process.connection in ready or time.monotonic() > worker.deadline:
                    self._hear(worker, worker.process.connection in ready)

    def _start(self, task: Task) -> None:
        is_early = task.prepare is not None
        if self.live and not is_early:
            runner: Any = self.runner  # a script's task needs none
            worker = self._fork(lambda process: self._do(task.work, process, runner, is_used=False))
        else:
            idle = (worker for worker in self._workers if not worker.task and worker.is_spare == is_early)
            worker = next(idle, None) or self._fork(self._serve_as_spare if is_early else self._serve, is_early)
            worker.process.connection.send((task.work, task.prepare, task.seconds))
        # A spare keeps the time itself, since there can be no new one once the tests are collected.
        worker.task, worker.deadline = task, time.monotonic() + (math.inf if is_early else task.seconds)

    def _hear(self, worker: _Worker, is_ready: bool) -> None:
        task = worker.task
        assert task
        kind, content = "last", Lost(timed_out=not is_ready)
        if is_ready:
            with contextlib.suppress(EOFError, ConnectionError):
                kind, content = worker.process.connection.recv()
        if kind == "error" and task.may_fail:
            kind, content = "last", Lost(timed_out=False)
        if kind == "error":
            raise content  # type: ignore[misc]
        if kind == "note":
            worker.deadline = max(worker.deadline, time.monotonic() + task.seconds)
            return task.on_note(content)
        worker.task = None
        if kind == "last":
            self._retire(worker)
        task.on_end(content)

    def _fork(self, serve: Callable[[Fork], object], is_spare: bool = False) -> _Worker:
        scratch = tempfile.mkdtemp(prefix="triton-mutate-")
        if (process := fork()).pid == 0:
            self._live_and_die(serve, process, scratch)
        self._workers.append(_Worker(process, scratch, is_spare))
        return self._workers[-1]

    def _live_and_die(self, serve: Callable[[Fork], object], process: Fork, scratch: str) -> NoReturn:
        try:
            os.environ["PYTEST_DEBUG_TEMPROOT"] = scratch
            serve(process)
        except (UsageError, BaselineError) as error:
            process.connection.send(("error", error))
        except Exception as error:
            traceback.print_exc()
            said = f"triton-mutate failed: {type(error).__name__}: {error}; see {self._log}"
            process.connection.send(("error", InternalError(said)))
        finally:
            sys.stdout.flush()
            os._exit(1)

    def _do(self, work: Callable[[Context], Any], process: Fork, runner: Runner, is_used: bool) -> bool:
        """Returns whether the process is fit for more."""
        context = Context(runner, lambda note: process.connection.send(("note", note)), is_used)
        result = work(context)
        is_fit = not (self.live or context.is_spoiled)
        sys.stdout.flush()
        process.connection.send(("result" if is_fit else "last", result))
        return is_fit

    def _serve(self, process: Fork) -> None:
        def serve(runner: Runner) -> None:
            is_used = False
            while self._do(process.connection.recv()[0], process, runner, is_used):
                is_used = True

        self._in_session(self.arguments, serve)

    def _serve_as_spare(self, process: Fork) -> None:
        """Each task's result is `None` if its tests could not be collected."""

        def collect_and_do() -> Any:
            results = []
            with contextlib.suppress(BaselineError, UsageError):
                arguments = prepare(self.launch_log)
                self._in_session(arguments, lambda runner: results.append(work(Context(runner, lambda note: None))))
            return results[0] if results else None

        while True:
            work, prepare, seconds = process.connection.recv()
            process.connection.send(("result", in_fork(collect_and_do, seconds)))

    def _retire(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        worker.process.end()
        shutil.rmtree(worker.scratch, ignore_errors=True)

    def _in_session(self, arguments: Sequence[str], work: Callable[[Runner], None]) -> None:
        def begin(session: Any, uncollected: Mapping[str, str]) -> None:
            work(Runner(session, arguments, uncollected, self.launch_log))

        take_over_pytest(arguments, begin, self._log)
