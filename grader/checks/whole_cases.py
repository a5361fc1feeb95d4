"""Runs a case whole: every program of every launch, in each call, under each config."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import msgspec
import numpy as np

from triton_mutate.capture.trace import Call, Launch, Trace
from triton_mutate.grader.checks.problem import Problem
from triton_mutate.grader.checks.simulation import Simulation
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.stops import about
from triton_mutate.grader.verdict import Failure
from triton_mutate.seeds import Case, Spec
from triton_mutate.simulator.arguments import is_repeatable
from triton_mutate.simulator.coverage import Outcomes
from triton_mutate.simulator.memory import Allocation


class Replayer(Protocol):
    def replay(self, call: Call, inputs: list[Allocation], earlier: Sequence[Allocation] = ()) -> list[Allocation]: ...


class WholeCases:
    def __init__(self, spec: Spec, recording: Recording, replayer: Replayer) -> None:
        self.spec, self.recording = spec, recording
        self.simulation = replayer if isinstance(replayer, Simulation) else None
        self.digest = hashlib.sha256()  # of all the traces looked at so far
        self.passed: dict[str, Case] = {}  # by key
        self.outcomes: dict[str, Outcomes] = {}  # how the kernels' branches went on each
        self.configs = 1
        self._replayer = replayer

    def run(self, case: Case, recording: Recording | None = None) -> None:
        recording = recording or self.recording
        with about(case):
            traces = recording.traces(case)
            while not self._passes_or_is_over_limit(case, traces):
                traces = self.recording.traces(case)
        self.passed[case.key] = case
        self.configs = max(self.configs, len(traces))

    def run_on(self, case: Case, problem: Problem) -> None:
        """For a case with one call and no configs."""
        if self.simulation:
            self.simulation.seed = int(self.rng().integers(2**31))
        self._replay([self.recording.traces(case)[0].calls[0]], [problem])

    def note(self, traces: list[Trace]) -> np.random.Generator:
        """Values depend on the traces, so a verdict is repeatable and yet no answer can be prepared beforehand."""
        outlines = b"".join(self.recording.outline(call, options=True) for trace in traces for call in trace.calls)
        self.digest.update(outlines)
        return self.rng()

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(int.from_bytes(self.digest.digest()))

    def distinct_calls(self, trace: Trace) -> list[Call]:
        """The calls that need simulating, without the autotuner's trials where those can change nothing."""

        def matters(step: Any, call: Call) -> bool:
            if not (isinstance(step, Launch) and step.trial):
                return True
            is_loser = all(launch.trial or launch.kernel != step.kernel for launch in call.launches)
            may_leave_traces = is_loser and any(not isinstance(other, Launch) for other in call.steps)  # in a fill
            return may_leave_traces or not is_repeatable(self.recording.executable(step), step.arguments)

        calls = [
            msgspec.structs.replace(call, steps=tuple(step for step in call.steps if matters(step, call)))
            for call in trace.calls
        ]
        return calls[:1] if all(call == calls[0] for call in calls) else calls

    def _passes_or_is_over_limit(self, case: Case, traces: list[Trace]) -> bool:
        """True if the traces pass. False if one fails that could not have run on the target anyway."""
        rng = self.note(traces)
        if self.simulation:
            self.simulation.seed = int(rng.integers(2**31))
            self.simulation.coverage.outcomes = self.outcomes.setdefault(case.key, set())
        problems: list[Problem] = []
        seen = set()
        for trace in traces:
            calls = self.distinct_calls(trace)
            if (outline := tuple(map(self.recording.outline, calls))) in seen:
                continue
            seen.add(outline)
            problems += [Problem(self.spec, case, rng) for _ in calls[len(problems) :]]
            try:
                with about(case, trace):
                    self._replay(calls, problems)
            except Failure:
                if trace.configs and self.recording.find_over_limit(trace.launches):
                    return False
                raise
        return True

    def _replay(self, calls: list[Call], problems: list[Problem]) -> None:
        def run(number: int, earlier: Sequence[Allocation] = ()) -> list[Allocation]:
            try:
                memory = self._replayer.replay(calls[number], problems[number].inputs, earlier)
                problems[number].check(calls[number].outputs, memory)
            except Failure as failure:
                failure.draw = calls[number], problems[number], self.simulation.seed if self.simulation else 0
                raise
            return memory

        try:
            memories = [run(0)]
        except Failure as failure:
            is_tuning = any(launch.trial for launch in calls[0].launches)
            if is_tuning and all(buffer.kept is None for buffer in calls[1].buffers):
                run(1)  # if this fails too, tuning has nothing to do with it
                failure.while_tuning = True
                failure.message += " (only in a call where the autotuner runs the kernel more than once)"
            raise
        for number, ordinal in enumerate(("second", "third")[: len(calls) - 1], 1):
            with _adding(f"in a {ordinal} call with new values"):
                memories.append(run(number, memories[-1]))
            with _adding(f"the first call's result, after a {ordinal} call"):
                problems[0].check(calls[0].outputs, memories[0])


@contextmanager
def _adding(note: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        failure.message += f" ({note})"
        raise
