"""Explains a failure to a learner: where in the output it lies, what pattern that is, and how small it can be made."""

import contextlib
import inspect
from dataclasses import dataclass, replace

import numpy as np

from triton_mutate.capture.trace import Trace
from triton_mutate.grader.checks.problem import Problem
from triton_mutate.grader.checks.simulation import Simulation
from triton_mutate.grader.feedback import patterns
from triton_mutate.grader.feedback.patterns import Cell
from triton_mutate.grader.feedback.reproducer import write_script
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.verdict import Failure, Reason, Stop
from triton_mutate.ir.memory_effects import Use
from triton_mutate.search.shrinking import bisecting, shrink
from triton_mutate.seeds import Case, Spec
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.observer import MemoryAccess, Observer
from triton_mutate.simulator.views import array_of, flags_of

_ON_DATA = (
    Reason.WRONG_VALUES,
    Reason.IMPRECISE,
    Reason.OUT_OF_BOUNDS,
    Reason.RACE,
    Reason.UNINITIALIZED,
    Reason.INPUT_MODIFIED,
)
_MOST_TRIES = 14
_MOST_ELEMENTS = 2**23


@dataclass(frozen=True)
class Diagnosis:
    pattern: str | None = None
    map: tuple[str, ...] = ()  # of the first faulty output, with a caption
    smallest: str | None = None  # a smaller case that fails in the same way
    script: str | None = None


def diagnose(source: bytes, spec: Spec, recording: Recording, deadline: Deadline, failure: Failure) -> Diagnosis | None:
    return _Reruns(spec, recording, deadline, failure).diagnose(source)


class _StoreCounter(Observer):
    """Counts the stores to each element."""

    def __init__(self) -> None:
        self._counts: dict[Allocation, np.ndarray] = {}

    def of(self, allocation: Allocation) -> np.ndarray:
        known = self._counts.get(allocation)
        self._counts[allocation] = allocation.new_flags(np.int32) if known is None else allocation.refined(known)
        return self._counts[allocation]

    def after_access(self, access: MemoryAccess) -> None:
        if access.use is Use.WRITE:
            np.add.at(self.of(access.allocation), access.active.elements(), 1)


class _Reruns:
    """Runs a failing case again, in other ways and at other sizes."""

    def __init__(self, spec: Spec, recording: Recording, deadline: Deadline, failure: Failure) -> None:
        self._spec, self._recording, self._failure = spec, recording, failure
        self._simulation = Simulation(recording, deadline)
        self._case, self._trace = failure.origin

    def diagnose(self, source: bytes) -> Diagnosis | None:
        """Whatever goes wrong here only makes for a shorter diagnosis."""
        case, found = self._case, Diagnosis()
        if case is None or case.numel > _MOST_ELEMENTS or self._failure.reason in (Reason.TIMEOUT, Reason.TOO_SLOW):
            return None
        if self._trace and self._failure.reason in _ON_DATA:
            with contextlib.suppress(Stop):
                found = self._survey(case, self._trace)
                if self._failure.reason is Reason.IMPRECISE:
                    found = replace(found, pattern=self._growth(case) or found.pattern)
            case = shrink(case, self._fails_alike, bisecting, most_tries=_MOST_TRIES)
        script = write_script(source, self._spec, case, self._problem(case), self._failure)
        return replace(found, smallest=None if case is self._case else str(case), script=script)

    def _problem(self, case: Case) -> Problem:
        return Problem(self._spec, case, np.random.default_rng(0))

    def _trace_of(self, case: Case) -> Trace:
        return self._recording.traces(case, self._trace.choices if self._trace else ())[0]

    def _survey(self, case: Case, trace: Trace) -> Diagnosis:
        """Run on past the fault, as a GPU would, and look at all of the output."""
        problem, call = self._problem(case), trace.calls[0 if self._failure.while_tuning else 1]
        memory = self._simulation.survey(call, problem.inputs, stores := _StoreCounter())
        sides = {side for launch in call.launches for side in self._recording.executable(launch).module.sides}
        for view, reference in zip(call.outputs, problem.references, strict=False):
            if view.shape != reference.value.shape:
                return Diagnosis()
            allocation, got = memory[view.buffer], array_of(memory[view.buffer], view)
            marks = np.where(reference.is_wrong(got), Cell.WRONG, Cell.RIGHT)
            if self._failure.reason is Reason.RACE:
                marks[flags_of(allocation, stores.of(allocation), view).max(-1) > 1] = Cell.TWICE
            if allocation.written is not None:
                marks[~flags_of(allocation, allocation.written, view).all(-1)] = Cell.UNWRITTEN
            if marks.any():
                return Diagnosis(patterns.name(marks, got, reference.value, sides), patterns.draw(marks))
        is_hidden = self._failure.reason in (Reason.OUT_OF_BOUNDS, Reason.RACE)
        return Diagnosis(
            "the output can still come out right, so comparing values would miss this" if is_hidden else None
        )

    def _growth(self, case: Case) -> str | None:
        """Which size the error grows with, relative to that of rounding."""

        def error(other: Case) -> float:
            problem, call = self._problem(other), self._trace_of(other).calls[1]
            memory = self._simulation.survey(call, problem.inputs)
            pairs = zip(call.outputs, problem.references, strict=True)
            return max(reference.excess(array_of(memory[view.buffer], view)) for view, reference in pairs)

        base = error(case)
        for index, name in reversed(
            list(zip(range(len(case.sizes)), inspect.signature(case.build).parameters, strict=False))
        ):
            size = case.sizes[index]
            if case.numel * 16 < _MOST_ELEMENTS and (grown := error(case.resized(index, 16 * size))) > 2 * base:
                name = name.upper() if len(name) == 1 else name
                figures = f"{base:,.1f}× that of rounding at {size}, and {grown:,.1f}× at {16 * size}"
                return f"the error grows with {name}: {figures}"
        return None

    def _fails_alike(self, case: Case) -> bool:
        try:
            problem, call = self._problem(case), self._trace_of(case).calls[0 if self._failure.while_tuning else 1]
            problem.check(call.outputs, self._simulation.replay(call, problem.inputs))
        except Stop as stop:
            return (stop.reason, stop.line) == (self._failure.reason, self._failure.line)
        return False
