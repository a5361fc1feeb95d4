"""Decides on the CPU whether a candidate is right: which cases to run, and what to check on each."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

import msgspec
import numpy as np

from triton_mutate.capture.trace import Call, Launch, Step, Trace
from triton_mutate.grader.checks import sizes
from triton_mutate.grader.checks.problem import Problem, sparse_inputs
from triton_mutate.grader.sandbox.protocol import Depth
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.stops import about
from triton_mutate.grader.verdict import Failure, Stop, Undecided
from triton_mutate.seeds import Case, Spec
from triton_mutate.simulator.arguments import is_repeatable
from triton_mutate.simulator.memory import Allocation

_SMALLEST_TILE = 16


class Replayer(Protocol):
    paths: set[object]

    def replay(self, call: Call, inputs: list[Allocation], earlier: Sequence[Allocation] = ()) -> list[Allocation]: ...

    def sample(self, call: Call, inputs: list[Allocation]) -> set[object]: ...


class CorrectnessCheck:
    def __init__(
        self, spec: Spec, recording: Recording, simulation: Replayer, progress: Callable[[float], None]
    ) -> None:
        self.cases_passed = 0
        self.configs = 1
        self.digest = hashlib.sha256()  # of all the traces looked at so far
        self._spec, self._recording, self._progress = spec, recording, progress
        self._simulation = simulation
        self._simulated: list[tuple[Case, list[Trace]]] = []
        self._routes: set[Any] = set()

    def run(self, depth: Depth) -> None:
        """Raise `Stop` unless the candidate is right. On the way, compile the timing shapes to `depth`."""
        spec, recording = self._spec, self._recording
        first = spec.cases(_SMALLEST_TILE)[0]
        tile = _SMALLEST_TILE
        for case in recording.ahead([first, *spec.timing]):
            if case is first:
                self.simulate(case)
            try:
                traces = recording.traces(case)
            except Stop:  # it is raised again below, unless a smaller case shows a fault first
                continue
            tile = max(
                tile,
                *(recording.executable(launch).module.longest_side for trace in traces for launch in trace.launches),
            )
            if case is not first:
                recording.start_builds(traces, depth)

        cases = [case for case in spec.cases(tile) if case != first]
        large = [*spec.limits, *spec.timing]
        for done, case in enumerate(recording.ahead([*cases, *large]), 1):
            if done <= len(cases):
                self.simulate(case)
            else:
                with about(case):
                    self._probe(case, case in spec.timing, depth)
            self._progress(done / (len(cases) + len(large)))
        for case in sizes.past_thresholds(spec, self._simulated, recording.executable):
            self.simulate(case)

    def simulate(self, case: Case) -> None:
        """Run a case whole, under every config."""
        with about(case):
            while True:
                traces = self._recording.traces(case)
                if self._passes_or_is_over_limit(case, traces):
                    break
        self._simulated.append((case, traces))
        self._routes |= self._routes_of(case, exact=True) | self._routes_of(case, exact=False)
        self.cases_passed += 1
        self.configs = max(self.configs, len(traces))

    def _passes_or_is_over_limit(self, case: Case, traces: list[Trace]) -> bool:
        """True if the traces pass. False if one fails that could not have run on the target anyway."""
        # The values depend on the traces, so a verdict is repeatable and yet no answer can be prepared beforehand.
        rng = np.random.default_rng(int.from_bytes(self._note(traces)))
        problems: list[Problem] = []
        seen = set()
        for trace in traces:
            calls = self._distinct_calls(trace)
            if (outline := tuple(map(self._recording.outline, calls))) in seen:
                continue
            seen.add(outline)
            problems += [Problem(self._spec, case, rng) for _ in calls[len(problems) :]]
            try:
                with about(case, trace):
                    self._replay(calls, problems)
            except Failure:
                if trace.configs and self._recording.find_over_limit([trace]):
                    return False
                raise
        return True

    def _replay(self, calls: list[Call], problems: list[Problem]) -> None:
        def run(number: int, earlier: Sequence[Allocation] = ()) -> list[Allocation]:
            memory = self._simulation.replay(calls[number], problems[number].inputs, earlier)
            problems[number].check(calls[number].outputs, memory)
            return memory

        try:
            memory = run(0)
        except Failure as failure:
            if any(launch.trial for launch in calls[0].launches) and all(
                buffer.kept is None for buffer in calls[1].buffers
            ):
                run(1)  # if this fails too, tuning has nothing to do with it
                failure.while_tuning = True
                failure.message += " (only in a call where the autotuner runs the kernel more than once)"
            raise
        if len(calls) > 1:
            with _adding("in a second call with new values"):
                run(1, memory)
            with _adding("the first call's result, after a second call"):
                problems[0].check(calls[0].outputs, memory)

    def _distinct_calls(self, trace: Trace) -> list[Call]:
        """The calls that need simulating, without the autotuner's trials where those can change nothing."""

        def matters(step: Any) -> bool:
            return not (
                isinstance(step, Launch)
                and step.trial
                and is_repeatable(self._recording.executable(step), step.arguments)
            )

        first, second = (
            msgspec.structs.replace(call, steps=tuple(filter(matters, call.steps))) for call in trace.calls
        )
        return [first] if first == second else [first, second]

    def _probe(self, case: Case, is_timing: bool, depth: Depth) -> None:
        """Look at a case that is too large to run whole, and run a smaller one that takes the same route."""
        recording = self._recording
        traces = recording.fitting_traces(case, depth if is_timing else Depth.RESOURCES)
        self._note(traces)
        paths = set() if is_timing else self._sample(case, traces) - self._simulation.paths
        is_new = paths or not self._routes_of(case, exact=True) <= self._routes
        # Code that has a size compiled in, or that takes 64-bit sizes, is the same at no size that can be simulated.
        is_unique = is_new and sizes.is_compiled_in(case, partial(self._routes_of, exact=True))
        for exact in (False,) if is_unique else (True, False):
            routes = self._routes_of(case, exact) - self._routes

            def is_alike(other: Case, routes: set[Any] = routes, exact: bool = exact) -> bool:
                if not routes <= self._routes_of(other, exact):
                    return False
                return not (paths and exact) or paths <= self._sample(other, recording.traces(other))

            if not routes and not (paths and exact):
                break
            if smaller := sizes.stand_in(case, is_alike):
                self.simulate(smaller)
                break
            if not routes or not exact:
                raise Undecided("the candidate runs different code at sizes that are too large to simulate")
        if not is_timing and (capped := sizes.past_grid_cap(case, recording.traces)):
            self.simulate(capped)

    def _sample(self, case: Case, traces: list[Trace]) -> set[Any]:
        inputs, paths = sparse_inputs(case), set()
        for trace in traces:
            with about(case, trace):
                paths |= self._simulation.sample(trace.calls[1], inputs)
        return paths

    def _routes_of(self, case: Case, exact: bool) -> set[Any]:
        """Which code each of a case's traces runs. Unless `exact`, arithmetic on integers is left out."""

        def code(step: Step) -> Any:
            if not isinstance(step, Launch):
                return type(step)
            module = self._recording.executable(step).module
            return module.fingerprint if exact else module.skeleton

        def route(call: Call) -> Any:
            return (
                tuple(buffer.kept for buffer in call.buffers[:8]),
                frozenset(map(code, call.steps)),
                min(len(call.launches), 8),
            )

        return {tuple(map(route, trace.calls)) for trace in self._recording.traces(case)}

    def _note(self, traces: list[Trace]) -> bytes:
        outlines = b"".join(self._recording.outline(call, options=True) for trace in traces for call in trace.calls)
        self.digest.update(outlines)
        return hashlib.sha256(outlines).digest()


@contextmanager
def _adding(note: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        failure.message += f" ({note})"
        raise
