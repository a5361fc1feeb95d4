"""Runs the tests of a pytest session one at a time, with their own parameters or with others."""

import contextlib
import random
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytest
import torch
from _pytest.runner import runtestprotocol

from triton_mutate.mutator.harness.runs import Ending, LaunchLog, Run

Step = Callable[[], Run]


def seed_everything() -> None:
    """So that a test draws the same numbers whichever tests ran before it."""
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


class Runner:
    def __init__(
        self, session: pytest.Session, arguments: Sequence[str], uncollected: Mapping[str, str], log: LaunchLog
    ) -> None:
        self.items = {item.nodeid: item for item in session.items}
        self.arguments, self.uncollected, self.log = arguments, uncollected, log
        self.error: BaseException | None = None  # that ended the last test
        self._session = session
        self._is_varied = False
        session.config.pluginmanager.register(self)

    def parameters_of(self, test: str) -> dict[str, Any]:
        return getattr(getattr(self.items[test], "callspec", None), "params", {})

    def steps(self, tests: Sequence[str]) -> list[Step]:
        """Fixtures that these share are made once, if they are run in this order."""
        return [partial(self.run, test, following) for test, following in zip(tests, [*tests[1:], ""], strict=False)]

    def run(self, test: str, following: str = "", parameters: Mapping[str, Any] | None = None) -> Run:
        """Other `parameters` stay with the test, so give them only in a fork."""
        self.parameters_of(test).update(parameters or {})
        self._is_varied, self.error = parameters is not None, None
        run = self.log.run = Run(test)
        started = time.monotonic()
        seed_everything()
        runtestprotocol(self.items[test], log=False, nextitem=self.items.get(following))
        run.seconds = time.monotonic() - started
        return run

    def tear_down(self) -> None:
        """End the fixtures that were kept for a test that will not run."""
        with contextlib.suppress(Exception):
            self._session._setupstate.teardown_exact(None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self.log.run.shares = bool(self.log.run.launches)  # a fixture has launched
        if self._is_varied:
            torch.manual_seed(0)  # as a written test does

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Any:
        report = yield
        run, error = self.log.run, call.excinfo.value if call.excinfo else None
        if self.log.live and self.log.live.from_threads and call.when == "call":
            error, report.outcome = self.log.live.from_threads[0], "failed"
            self.log.live.from_threads.clear()
        if run.ending is Ending.PASSED and report.skipped:
            run.ending = Ending.SKIPPED
        elif run.ending is Ending.PASSED and report.failed:
            self.error, run.log = error, report.longreprtext
            run.end_with(error or AssertionError(run.log))
        return report
