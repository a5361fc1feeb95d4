"""Runs one test function, or a script, at its own sizes and at small, ragged ones, for as long as that shows more."""

import contextlib
import itertools
import os
import runpy
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from triton_mutate.mutator.harness.runner import Runner
from triton_mutate.mutator.harness.runs import Ending, LaunchLog
from triton_mutate.mutator.harvest.watching import Harvester
from triton_mutate.mutator.probes.calls import ALL, VariedCall
from triton_mutate.mutator.probes.execution import TooSlow, cpu_limit, execute
from triton_mutate.mutator.probes.parameters import VariedTest, variants
from triton_mutate.mutator.probes.recording import Library, Recorder
from triton_mutate.search.cases import Case

_SMALL_WORK = 2**14  # elements, as far as a test's sizes tell
_MOST_VARIANTS, _MOST_IDLE = 6, 3
_MOST_CALLS = 4
_MOST_STRANGENESS = 2.0  # of an input that no test has judged
_SCRIPT_SECONDS = 600
_WORTH_GOING_ON = 2


class Exploration:
    def __init__(self, harvester: Harvester, library: Library, log: LaunchLog, seconds: float) -> None:
        self._harvester, self._log, self._seconds = harvester, log, seconds
        self._recorder = Recorder(library, log)
        self._deadline = time.process_time() + seconds
        self._launched: set[str] = set()
        self._why = "it launches none of these kernels"

    @property
    def _time_left(self) -> float:
        return self._deadline - time.process_time()

    def of_tests(self, runner: Runner, cases: Sequence[str]) -> None:
        """The first variant that runs gets its time whatever the others took."""
        idle, first = 0, None
        for test in itertools.islice(variants(runner, cases, cases), _MOST_VARIANTS):
            known = len(self._recorder.calls)
            gain = self._small(runner, test)
            first = first or (test if gain is not None else None)
            if gain is None or gain < _WORTH_GOING_ON:
                del self._recorder.calls[known:]
                idle += 1 + (gain is not None)
            if idle >= _MOST_IDLE or self._time_left < self._seconds / 2:
                break
        kernels = self._harvester.sightings.kernels
        if first and any(not kernels[key].first_seen for key in self._launched):
            self._as_given(runner, first, self._seconds / 2)
        self._deadline = max(self._deadline, time.process_time() + self._seconds / 4)
        self._vary_calls()
        self._harvester.run.problem = None if self._launched else self._why

    def of_script(self, script: Path) -> None:
        sys.argv, sys.path[:0] = [str(script)], [str(script.resolve().parent)]
        with self._harvester.attempt(0), self._recorder.recording():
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
        small = domain.reduced(domain.anchor, _SMALL_WORK)
        for case in dict.fromkeys([domain.uneven(small), small, domain.anchor]):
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
        is_recorded = len(self._recorder.calls) < _MOST_CALLS and not (self._launched and not doubt)
        with (
            contextlib.suppress(TooSlow),
            self._harvester.attempt(doubt),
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

    def _vary_calls(self, most: int = _MOST_CALLS) -> None:
        """A call into the library runs without the test's reference, which is most of a test's time."""
        turns = [self._vary(VariedCall(call)) for call in self._recorder.calls[:most]]
        while turns and self._time_left > 0:
            if next(turn := turns.pop(0), None):
                turns.append(turn)

    def _vary(self, call: VariedCall) -> Iterator[bool]:
        domain = call.domain
        small = domain.reduced(domain.anchor, 4 * _SMALL_WORK)
        base = None
        for start in dict.fromkeys([domain.uneven(small), small]):
            if self._call(call, start, is_first=True):
                base = start
                break
        if base is None:
            return
        yield True
        tiles = [min(max(self._harvester.tiles, default=64), 2**12)]
        neighbours = itertools.islice(domain.neighbours(base, tiles, 4 * _SMALL_WORK), 3 * len(base.sizes))
        resized = [case for case in neighbours if domain.strangeness(case) <= _MOST_STRANGENESS]
        narrower = [{"dtype": "float16"}] * (call.dtype == "float32")
        wider = [{"dtype": "float32"}] * (call.dtype in ("float16", "bfloat16"))
        options: list[Any] = [*narrower, *wider, {"layout": (ALL, "strided")}, *itertools.islice(call.other_flags(), 3)]
        rows = itertools.zip_longest(resized, map(base.changed, options))
        for case in (case for row in rows for case in row if case):
            self._call(call, case)
            yield True

    def _call(self, call: VariedCall, case: Case, is_first: bool = False) -> bool:
        with contextlib.suppress(TooSlow), cpu_limit(self._seconds / 4):
            with self._harvester.attempt(1 + call.strangeness(case) / 4):
                done = execute(call.call, call.program(case), self._log)
            if done.error and done.results and is_first and call.has_backward:
                call.has_backward = False  # the forward pass ran, so it has no other
                return self._call(call, case)
            if not done.error and self._harvester.launched:
                self._accept()
                return True
        return False
