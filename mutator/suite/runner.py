"""Runs some of a pytest session's tests, with or without a mutant, and notes what they launch."""

import contextlib
import enum
import hashlib
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import pytest
import torch
from _pytest.runner import runtestprotocol

from triton_mutate.base.errors import CannotSimulate
from triton_mutate.capture import torch_api
from triton_mutate.capture.cuda import Gap
from triton_mutate.capture.triton_api.errors import COMPILE_ERRORS, innermost
from triton_mutate.capture.triton_api.launches import watch_launches
from triton_mutate.ir.text import source_lines
from triton_mutate.live.simulation import LaunchFault, Live
from triton_mutate.mutator.suite.patching import Patcher, real_path
from triton_mutate.mutator.suite.scan import ScannedMutant
from triton_mutate.simulator.faults import FaultKind
from triton_mutate.simulator.kernel import load_executable


class Ending(enum.Enum):
    PASSED = enum.auto()
    SKIPPED = enum.auto()
    FAILED = enum.auto()
    CHECKED = enum.auto()  # stopped by one of the simulator's checks
    ENDLESS = enum.auto()
    UNCOMPILED = enum.auto()
    UNSUPPORTED = enum.auto()


@dataclass
class Run:
    """One test's run."""

    test: str
    ending: Ending = Ending.PASSED
    seconds: float = 0.0
    summary: str = ""
    log: str = ""
    lines: set[tuple[str, int]] = field(default_factory=set)  # of the kernels that it launched, and of their callers
    launches: set[bytes] = field(default_factory=set)  # a digest of each


@dataclass(frozen=True)
class SuiteJob:
    tests: Sequence[str] | slice
    site: ScannedMutant | None = None  # with one, the first failure ends the job
    checks: bool = True


@dataclass(frozen=True)
class Report:
    runs: list[Run]
    tainted: bool = False  # the process is not fit for another job
    doubtful: bool = False  # and its last test fails without the mutant too
    modules: dict[str, str | None] = field(default_factory=dict)  # a baseline's imports, with their files
    compiled: dict[Any, str] = field(default_factory=dict)


class Runner:
    def __init__(self, session: pytest.Session, patcher: Patcher, live: Live | None) -> None:
        self._items = {item.nodeid: item for item in session.items}
        self._session, self._patcher, self._live = session, patcher, live
        self._run = Run("")
        session.config.pluginmanager.register(self)
        watch_launches(self._note_launch)

    def do(self, job: SuiteJob) -> Report:
        tests = list(self._items)[job.tests] if isinstance(job.tests, slice) else job.tests
        if self._live:
            self._live.checks = job.checks
        if job.site is None:
            runs = self._run_tests(tests, stop_early=False)
            modules = {
                name: vars(module).get("__file__")
                for name, module in list(sys.modules.items())
                if hasattr(module, "__dict__")
            }
            return Report(runs, modules=modules, compiled=self._live.front_end.texts if self._live else {})
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self._patcher.applied(job.site))
            except Exception as error:
                return Report([Run("", Ending.UNSUPPORTED, summary=f"cannot apply the mutant: {error}")], tainted=True)
            runs = self._run_tests(tests, stop_early=True)
            if self._live:
                stack.pop_all()  # the process ends here
                return Report(runs, tainted=True)
        return self._after_gpu(runs)

    def _after_gpu(self, runs: list[Run]) -> Report:
        """A stray store may have killed the context, or spoiled a tensor that later tests share."""
        try:
            torch.cuda.synchronize()
        except Exception as error:
            last = (
                runs[-1]
                if runs[-1].ending is Ending.FAILED
                else replace(runs[-1], ending=Ending.FAILED, summary=str(error))
            )
            return Report([*runs[:-1], last], tainted=True)
        spoiled = (
            runs[-1].ending is Ending.FAILED and self._run_tests([runs[-1].test], True)[0].ending is not Ending.PASSED
        )
        return Report(runs, tainted=spoiled, doubtful=spoiled)

    def _run_tests(self, tests: Sequence[str], stop_early: bool) -> list[Run]:
        runs = []
        for test, following in zip(tests, [*tests[1:], ""], strict=False):
            self._run, started = Run(test), time.monotonic()
            runs.append(self._run)
            runtestprotocol(self._items[test], log=False, nextitem=self._items.get(following))
            self._run.seconds = time.monotonic() - started
            if stop_early and self._run.ending not in (Ending.PASSED, Ending.SKIPPED):
                with contextlib.suppress(Exception):
                    self._session._setupstate.teardown_exact(None)
                break
        return runs

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Any:
        report = yield
        run, error = self._run, call.excinfo.value if call.excinfo else None
        if run.ending is Ending.PASSED and report.skipped:
            run.ending = Ending.SKIPPED
        elif run.ending is Ending.PASSED and report.failed:
            run.ending, run.log = _ending_of(error), report.longreprtext
            run.summary = f"{type(error).__name__}: {error}".strip()[:1000] if error else run.log[:1000]
        return report

    def _note_launch(self, ir: str, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        fingerprint, lines = _describe(ir)
        self._run.lines |= lines
        frame: Any = sys._getframe()
        while frame := frame.f_back:
            self._run.lines.add((real_path(frame.f_code.co_filename), frame.f_lineno))
        storages: dict[int, int] = {}

        def outline(value: Any) -> Any:
            if isinstance(value, tuple | list):
                return [outline(item) for item in value]
            if isinstance(value, torch.Tensor):
                storage = storages.setdefault(torch_api.storage_key(value.untyped_storage()), len(storages))
                return storage, value.dtype, value.shape, value.stride(), value.storage_offset()
            return (
                value
                if isinstance(value, int | float | str)
                else outline([getattr(value, "base", 0), getattr(value, "shape", 0)])
            )

        with torch_api.no_function_modes():
            self._run.launches.add(
                hashlib.sha256(repr((fingerprint, tuple(grid), outline(arguments))).encode()).digest()
            )


@lru_cache(maxsize=1024)
def _describe(ir: str) -> tuple[str, set[tuple[str, int]]]:
    lines = {(real_path(file), line) for file, line in source_lines(ir)}
    try:
        return load_executable(ir).module.fingerprint, lines
    except (ValueError, CannotSimulate):  # on a GPU, a kernel may be in a dialect that the simulator cannot read
        return ir, lines


def _ending_of(error: BaseException | None) -> Ending:
    if isinstance(error, LaunchFault):
        return Ending.ENDLESS if error.finding.kind is FaultKind.TIMEOUT else Ending.CHECKED
    if isinstance(error, Gap):
        return Ending.UNSUPPORTED
    return Ending.FAILED if innermost(error, COMPILE_ERRORS) is None else Ending.UNCOMPILED
