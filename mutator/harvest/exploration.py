"""Runs one test function, or a script, at its own sizes and at small, ragged ones, for as long as that shows more."""

import contextlib
import itertools
import os
import runpy
import sys
import time
from collections.abc import Iterator, Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from triton_mutate.mutator.harness.runner import Runner
from triton_mutate.mutator.harness.runs import Ending, LaunchLog
from triton_mutate.mutator.harvest import sizes
from triton_mutate.mutator.harvest.watching import Harvester
from triton_mutate.mutator.probes.calls import ALL, VariedCall
from triton_mutate.mutator.probes.execution import TooSlow, cpu_limit, execute
from triton_mutate.mutator.probes.parameters import VariedTest, variants
from triton_mutate.mutator.probes.recording import Library, Recorder
from triton_mutate.search.cases import Case

_MOST_VARIANTS, _MOST_IDLE = 6, 3
_MOST_CALLS, _SURE_TURNS, _MOST_FRUITLESS = 3, 2, 5
_LONGEST_TILE = 2**11
_MOST_STRANGE = 3.0  # of an input that no test has judged
_SCRIPT_SECONDS = 600
_WORTH_GOING_ON, _NEW_CODE = 2, 10  # in traits


def _refuse_process(self: BaseProcess) -> None:
    raise RuntimeError("it starts other processes, whose launches would not be seen")


class Exploration:
    def __init__(self, harvester: Harvester, library: Library, log: LaunchLog, seconds: float) -> None:
        self._harvester, self._log, self._seconds = harvester, log, seconds
        self._recorder = Recorder(library, log)
        self._deadline = time.process_time() + seconds
        self._launched: set[str] = set()
        self._hoped_for: set[str] = set()  # the kernels for which a test was run at its own sizes
        self._varied: set[tuple[Any, str]] = set()
        self._why = "it launches none of these kernels"

    @property
    def _time_left(self) -> float:
        return self._deadline - time.process_time()

    def of_tests(self, runner: Runner, cases: Sequence[str]) -> None:
        """Sizes come before settings, since a kernel that was only ever run on whole tiles is of little use."""
        BaseProcess.start = _refuse_process  # type: ignore[method-assign]
        kernels, idle = self._harvester.sightings.kernels, 0
        for test in itertools.islice(variants(runner, cases, cases), _MOST_VARIANTS):
            self._recorder.calls.clear()
            gain = self._small(runner, test)
            if gain is not None and gain >= _WORTH_GOING_ON:
                self._vary_calls(_MOST_CALLS)
            if gain is not None and any(not kernels[key].first_seen for key in self._launched - self._hoped_for):
                self._hoped_for |= self._launched
                self._as_given(runner, test, self._seconds / 3)
            idle += 1 if gain is None else _MOST_IDLE * (gain < _WORTH_GOING_ON)
            if idle >= _MOST_IDLE or self._time_left < 0:
                break
        self._harvester.run.problem = None if self._launched else self._why

    def of_script(self, script: Path) -> None:
        sys.argv, sys.path[:0] = [str(script)], [str(script.resolve().parent)]
        self._harvester.begin(0)
        with self._recorder.recording():
            try:
                with cpu_limit(_SCRIPT_SECONDS):
                    runpy.run_path(os.path.abspath(script), run_name="__main__")
            except BaseException as error:
                if not isinstance(error, SystemExit) or error.code:
                    self._harvester.run.problem = f"{type(error).__name__}: {error}"
        self._accept()
        self._deadline = time.process_time() + self._seconds * len(self._recorder.calls)
        self._vary_calls(len(self._recorder.calls))

    def _accept(self) -> float:
        self._launched |= self._harvester.launched.keys()
        return self._harvester.accept()

    def _small(self, runner: Runner, test: VariedTest) -> float | None:
        """How much it showed at the first sizes that it passes at. None if it launches nothing."""
        domain = test.domain
        for case in sizes.starts(domain):
            if test.is_given(case):
                break
            known = len(self._recorder.calls)
            ending = self._run(runner, test, test.parameters(case), 0.5 + domain.strangeness(case) / 4, self._seconds)
            if ending is Ending.PASSED and self._harvester.launched:
                return self._accept()
            del self._recorder.calls[known:]
            if ending in (None, Ending.SKIPPED):
                break
        return self._as_given(runner, test, self._seconds) if self._time_left > 0 else None

    def _as_given(self, runner: Runner, test: VariedTest, seconds: float) -> float | None:
        """Launches that the library's own test makes count, however it ends."""
        self._run(runner, test, test.given, 0, seconds)
        gain = self._accept()
        return gain if self._harvester.launched else None

    def _run(
        self, runner: Runner, test: VariedTest, parameters: dict[str, Any], doubt: float, seconds: float
    ) -> Ending | None:
        """None if it ran out of time."""
        self._harvester.begin(doubt)
        is_recorded = not self._recorder.calls
        with (
            contextlib.suppress(TooSlow),
            self._recorder.recording() if is_recorded else contextlib.nullcontext(),
            cpu_limit(seconds),
        ):
            run = runner.run(test.test, parameters=parameters)
            if not isinstance(runner.error, TooSlow):
                self._why = run.summary or self._why
                return run.ending
        runner.tear_down()
        self._why = f"it takes more than {seconds:g} seconds"
        return None

    def _vary_calls(self, most: int) -> None:
        """A call into the library runs without the test's reference. Each gets a few turns, whatever time is left."""
        calls = {(call.owner, call.attribute): call for call in reversed(self._recorder.calls)}
        turns = [self._vary(VariedCall(call), key in self._varied) for key, call in reversed(calls.items())][:most]
        self._varied |= calls.keys()
        for number in itertools.count():
            turns = [turn for turn in turns if (self._time_left > 0 or number < _SURE_TURNS) and next(turn, None)]
            if not turns:
                return

    def _vary(self, call: VariedCall, was_varied: bool) -> Iterator[bool]:
        domain = call.domain
        base = next((start for start in sizes.starts(domain)[:2] if self._call(call, start, True) is not None), None)
        if base is None:
            return

        def resized(start: Case) -> list[Case]:
            tile = min(max(self._harvester.tiles, default=64), _LONGEST_TILE)
            return [case for case in sizes.stretched(domain, start, tile) if domain.strangeness(case) <= _MOST_STRANGE]

        dtypes = {"float32": ["float16"], "": []}.get(call.dtype, ["float32"])
        options: list[Any] = [{"layout": (ALL, "strided")}, *({"dtype": dtype} for dtype in dtypes)]
        changed = [base.changed(option) for option in (*options, *itertools.islice(call.other_flags(), 4))]
        larger = resized(base)
        pending, fruitless = [*larger[:2], *changed[:2], *larger[2:], *changed[2:]][: 2 if was_varied else None], 0
        while pending and fruitless < _MOST_FRUITLESS:
            gain = self._call(call, case := pending.pop(0)) or 0
            fruitless = 0 if gain >= 1 else fruitless + 1
            if gain >= _NEW_CODE and case in changed:  # which has yet to run on more than a tile
                pending[:0] = resized(case)
            yield True

    def _call(self, call: VariedCall, case: Case, is_first: bool = False) -> float | None:
        """How much it showed. None if it does not run."""
        with contextlib.suppress(TooSlow), cpu_limit(self._seconds / 2):
            self._harvester.begin(1 + call.strangeness(case) / 4)
            done = execute(call.call, call.program(case), self._log)
            if done.error and done.results and is_first and call.has_backward:
                call.has_backward = False  # the forward pass ran, so it has no other
                return self._call(call, case)
            if not done.error and self._harvester.launched:
                return self._accept()
        return None
