"""What a candidate does on a case, as far as its trace tells: the code that runs, and the choices that led there."""

from collections.abc import Hashable
from typing import Any

from triton_mutate.capture.trace import Call, Launch, Step
from triton_mutate.grader.sandbox.decisions import Choice
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.stops import about
from triton_mutate.seeds import Case
from triton_mutate.simulator.coverage import Condition, outcomes_of_arguments

Place = int | Condition  # in the candidate's Python, or in a kernel's IR
Decision = tuple[Place, Hashable]


def kind_of(place: Place) -> Choice:
    if isinstance(place, int):
        return Choice.at(place)
    if place.is_branch:
        return Choice.BRANCH
    if place.name.startswith("arith."):
        return Choice.EXTREME
    return Choice.ORDERING if place.is_ordering else Choice.PART


class Routes:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._decisions: dict[str, frozenset[Decision]] = {}
        self._routes: dict[tuple[str, bool], set[Any]] = {}

    def of(self, case: Case, exact: bool) -> set[Any]:
        """Which code each of a case's traces runs. Unless `exact`, arithmetic on integers is left out."""

        def code(step: Step) -> Any:
            if not isinstance(step, Launch):
                return type(step)
            module = self._recording.executable(step).module
            return module.fingerprint if exact else module.skeleton

        def route(call: Call) -> Any:
            kept = frozenset(buffer.kept is None for buffer in call.buffers)
            return kept, frozenset(map(code, call.steps)), min(len(call.launches), 8)

        if (case.key, exact) not in self._routes:
            with about(case):
                traces = self._recording.known_traces(case)
            self._routes[case.key, exact] = {tuple(map(route, trace.calls)) for trace in traces}
        return self._routes[case.key, exact]

    def decisions(self, case: Case) -> frozenset[Decision]:
        """The choices of its launcher, its compile-time branches, and its kernels' conditions on their arguments."""
        if case.key not in self._decisions:
            with about(case):
                trace = self._recording.first_trace(case)
            found: set[Decision] = {(place, outcome) for place, outcome in trace.decisions}
            launches = trace.calls[1].launches
            for launch in (*launches[:8], *launches[8:][-1:]):
                found |= outcomes_of_arguments(self._recording.executable(launch).module, launch.grid, launch.arguments)
            self._decisions[case.key] = frozenset(pair for pair in found if kind_of(pair[0]) is not Choice.VALIDATION)
        return self._decisions[case.key]
