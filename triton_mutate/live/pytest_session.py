"""pytest's side of a run on the simulator.

Each report carries what was checked since the last one, so the account adds up under pytest-xdist too.
"""

import contextlib
import gc
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

import msgspec
import pytest
import torch

from triton_mutate.base.errors import UsageError
from triton_mutate.base.text import printable
from triton_mutate.capture.gaps import evident_gap
from triton_mutate.live.account import Account
from triton_mutate.live.session import Session


@contextlib.contextmanager
def _uncaptured(config: pytest.Config) -> Iterator[None]:
    capture: Any = config.pluginmanager.getplugin("capturemanager")
    with contextlib.ExitStack() as stack:
        if capture:
            capture.suspend(in_=True)
            stack.callback(capture.resume)
        yield


class SimulatedTests:
    def __init__(self, session: Session, config: pytest.Config) -> None:
        self._session, self._live = session, session.live
        self._total = Account()
        self._closing: list[str] = []
        self._launches = 0  # of the test under way
        self._is_worker = hasattr(config, "workerinput")
        self._progress = session.show_progress()
        self._progress.begin("collecting")
        if watcher := self._live.watcher:
            watcher.stops_at_faults = config.option.usepdb
            watcher.breakpoints.is_on &= not self._is_worker  # which has no terminal
            watcher.breakpoints.terminals.append(partial(_uncaptured, config))
        if self._is_worker:
            torch.set_num_threads(1)

    def pytest_xdist_setupnodes(self) -> None:
        self._progress.stop()  # the workers show their own

    def pytest_collection_finish(self) -> None:
        gc.freeze()  # or compiling, which makes many objects, has the collector walk all of torch again and again

    def pytest_unconfigure(self) -> None:
        gc.unfreeze()  # or nanobind reports Triton's objects as leaked

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._progress.begin(nodeid)
        if self._live.watcher:
            self._live.watcher.history.clear()
        self._live.raised.clear()  # of an earlier test's fixtures, or of collecting

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        try:
            yield
            self._live.raise_hidden_stop(item.path)
        finally:
            self._live.take_stops()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        account = self._live.account
        self._launches = account.launches + (0 if call.when == "setup" else self._launches)
        self._skip_for_gap(report, call, (str(item.path), (item.location[1] or 0) + 1))
        is_own_failure = (
            report.failed and call.excinfo and isinstance(call.excinfo.value, Exception | pytest.fail.Exception)
        )
        if is_own_failure and (note := self._live.watcher and self._live.watcher.nan_note()):
            add = getattr(report.longrepr, "addsection", lambda *section: report.sections.append(section))
            add("triton-mutate", printable(note))
        if call.when == "call" and report.passed and not self._launches:
            account.idle_tests.append(item.nodeid)
        return self._with_account(report)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        self._skip_for_gap(report, getattr(report, "call", None), (str(collector.path), 1))
        return self._with_account(report)

    def _skip_for_gap(self, report: Any, call: pytest.CallInfo[Any] | None, place: tuple[str, int]) -> None:
        if call and call.excinfo and (gap := evident_gap(call.excinfo.value)):
            reason = str(gap).partition("\n")[0]
            self._live.account.note_gap(reason)
            if not self._session.settings.strict:
                self._live.account.skipped_tests += 1
                report.outcome, report.longrepr = (
                    "skipped",
                    (*place, f"Skipped: triton-mutate cannot simulate it: {reason}"),
                )
                vars(report).pop("wasxfail", None)

    def _with_account(self, report: Any) -> Any:
        # pytest-xdist passes on a collection's report only if it did not pass.
        if isinstance(report, pytest.TestReport) or not report.passed or not self._is_worker:
            report.triton_account, self._live.account = msgspec.to_builtins(self._live.account), Account()
        return report

    def pytest_runtest_logreport(self, report: Any) -> None:
        if hasattr(report, "triton_account"):
            self._total.add(msgspec.convert(report.triton_account, Account))

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._progress.stop()
        options = session.config.option
        if self._is_worker or options.collectonly:
            return
        total = self._total
        total.add(self._live.account)
        try:
            self._closing.extend(self._session.close(total, in_full=options.verbose > 0))
        except (UsageError, OSError) as error:
            self._closing.append(f"Error: {error}")
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        if session.exitstatus == pytest.ExitCode.OK:
            if not total.launches and (total.skipped_tests or self._session.settings.strict):
                session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
            elif total.gaps and self._session.settings.strict:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._closing:
            terminalreporter.section("triton-mutate")
            for line in self._closing:
                terminalreporter.line(printable(line), red=line.startswith(("NOTHING", "Error")))
