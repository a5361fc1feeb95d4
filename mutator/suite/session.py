"""Has pytest collect a user's tests, and then hand over its session."""

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from triton_mutate.base.errors import UsageError


class BaselineError(Exception):
    """The tests cannot judge mutants, because they fail or do not run without one."""


def take_over_pytest(arguments: Sequence[str], begin: Callable[[pytest.Session], None], log: Path) -> None:
    """Call `begin` in place of running the tests. `log` is where this process's output goes."""
    sys.path.insert(0, os.getcwd())  # as `python -m pytest` does
    takeover = _Takeover(begin)
    with tempfile.TemporaryDirectory() as cache:
        options = ["--capture=no", "--tb=short", "-o", f"cache_dir={cache}", "-o", "log_cli=false"]
        code = pytest.main([*arguments, *options], [takeover])
    if takeover.error:
        raise takeover.error
    if not takeover.has_begun:
        sys.stdout.flush()
        said = "\n".join(log.read_text(errors="replace").strip().split("\n")[-15:])
        if code == pytest.ExitCode.USAGE_ERROR:
            raise UsageError(f"pytest did not start:\n{said}")
        raise BaselineError(f"pytest collected no tests to run:\n{said}")


class _Takeover:
    def __init__(self, begin: Callable[[pytest.Session], None]) -> None:
        self._begin = begin
        self.has_begun = False
        self.error: BaseException | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Any:
        vars(config.option).update(numprocesses=0, dist="no", basetemp=None)  # no pytest-xdist: the forks are ours
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if session.testsfailed or not session.items:
            return None
        self.has_begun = True
        try:
            self._begin(session)
        except BaseException as error:  # pytest would take it for its own
            self.error = error
        return True
