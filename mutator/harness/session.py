"""Has pytest collect a user's tests, and then hand over its session."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest
import torch
from threadpoolctl import threadpool_limits

from triton_mutate.base.errors import UsageError
from triton_mutate.base.processes import keep_freed_memory


class BaselineError(Exception):
    """The tests cannot judge anything, because none of them passes or runs as it is."""


def prepare_for_forks() -> None:
    """A pool of threads does not survive a fork, and memory that goes back to the system is dear to get again."""
    keep_freed_memory()
    torch.set_num_threads(1)
    threadpool_limits(1)


@contextlib.contextmanager
def output_to(log: Path) -> Iterator[None]:
    """Send all that the tests print to a file."""
    log.parent.mkdir(parents=True, exist_ok=True)
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    log.write_bytes(b"")
    try:
        with log.open("ab") as file:
            for descriptor in saved:
                os.dup2(file.fileno(), descriptor)
        yield
    finally:
        sys.stdout.flush()
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)


def take_over_pytest(
    arguments: Sequence[str], begin: Callable[[pytest.Session, dict[str, str]], None], log: Path
) -> None:
    """Call `begin` in place of running the tests, with the error of each file that could not be collected.

    `log` is where this process's output goes.
    """
    sys.path.insert(0, os.getcwd())  # as `python -m pytest` does
    takeover = _Takeover(begin)
    with tempfile.TemporaryDirectory() as cache:
        options = ["--capture=no", "--tb=native", "-o", f"cache_dir={cache}", "-o", "log_cli=false"]
        try:
            code = pytest.main([*arguments, *options, "--maxfail=0"], [takeover])
        except ValueError as error:  # as when two conftest.py files add one option
            raise UsageError(f"pytest did not start: {error}") from None
    if takeover.error:
        raise takeover.error
    if not takeover.has_begun:
        sys.stdout.flush()
        said = "\n".join(log.read_text(errors="replace").strip().split("\n")[-15:])
        if code == pytest.ExitCode.USAGE_ERROR and not takeover.uncollected:
            raise UsageError(f"pytest did not start:\n{said}")
        raise BaselineError(f"pytest collected no tests to run:\n{said}")


class _Takeover:
    def __init__(self, begin: Callable[[pytest.Session, dict[str, str]], None]) -> None:
        self._begin = begin
        self.has_begun = False
        self.error: BaseException | None = None
        self.uncollected: dict[str, str] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Any:
        vars(config.option).update(numprocesses=0, dist="no", basetemp=None)  # no pytest-xdist: the forks are ours
        return (yield)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.uncollected[report.nodeid] = report.longreprtext.strip().rpartition("\n")[2].removeprefix("E").strip()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if not session.items:
            return None
        self.has_begun = True
        try:
            self._begin(session, self.uncollected)
        except BaseException as error:  # pytest would take it for its own
            self.error = error
        return True
