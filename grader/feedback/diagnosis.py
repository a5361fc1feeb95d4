"""Explains a failure to a learner: where in the output it lies, what pattern that is, and how small it can be made."""

import inspect
from dataclasses import dataclass, replace

import numpy as np

from triton_mutate.grader.checks.oracle import draw_problem
from triton_mutate.grader.checks.problem import Problem
from triton_mutate.grader.feedback import patterns
from triton_mutate.grader.feedback.advice import Advice, advise
from triton_mutate.grader.feedback.debugging import printed_by
from triton_mutate.grader.feedback.reproducer import write_script
from triton_mutate.grader.feedback.reruns import MOST_ELEMENTS, Attempt, Reruns, if_possible
from triton_mutate.grader.verdict import Reason
from triton_mutate.seeds import Case

_GROWTH = 16  # how many times larger a size is made, to see whether the error follows it
_LEAST_ERRORS = 2**12  # fewer than this say too little of how large the errors are
_MOST_DRAWS = 16


@dataclass(frozen=True)
class Diagnosis:
    pattern: str | None = None
    map: tuple[str, ...] = ()  # of the first faulty output, with a caption
    smallest: str | None = None  # a smaller case that fails in the same way
    script: str | None = None
    advice: Advice | None = None
    printed: tuple[str, ...] = ()  # on the smallest case
    has_run: bool = False  # the failure showed as kernels ran, so the debugger has something to show


def diagnose(reruns: Reruns, shows_prints: bool = False) -> Diagnosis | None:
    """Whatever goes wrong here only makes for a shorter diagnosis. `shows_prints` even if there is no failure."""
    failure, case = reruns.failure, reruns.case
    if not failure or not case:
        with if_possible():
            if shows_prints and not failure:
                return Diagnosis(printed=printed_by(reruns, reruns.attempt(reruns.small_case)))
        return None
    if not reruns.fits or failure.reason in (Reason.TIMEOUT, Reason.TOO_SLOW):
        return Diagnosis(has_run=True) if failure.finding else None
    found, smallest = Diagnosis(), None
    with if_possible():
        if reruns.original and failure.reason not in (Reason.DEADLOCK, Reason.RUNTIME_ERROR):
            found = _surveyed(reruns, reruns.original)
    with if_possible():
        smallest = reruns.smallest
        found = replace(found, advice=advise(reruns))
    shrunk = smallest.case if smallest else case
    with if_possible():
        problem = smallest.problem if smallest else draw_problem(reruns.spec, case, np.random.default_rng(0))
        found = replace(found, script=write_script(reruns.recording.source, reruns.spec, shrunk, problem, failure))
    return replace(
        found,
        smallest=None if shrunk is case else str(shrunk),
        printed=printed_by(reruns, smallest),
        has_run=bool(smallest),
    )


def _surveyed(reruns: Reruns, attempt: Attempt) -> Diagnosis:
    assert attempt.failure
    reason, references, outputs = attempt.failure.reason, attempt.problem.references, reruns.survey(attempt)
    if len(outputs) < len(references):
        return Diagnosis()
    sides = {side for launch in attempt.call.launches for side in reruns.recording.executable(launch).module.sides}
    found, excesses = Diagnosis(), [ref.excess(output.values) for ref, output in zip(references, outputs, strict=True)]
    faulty = next((number for number, output in enumerate(outputs) if output.marks.any()), None)
    if faulty is not None:
        marks, values = outputs[faulty].marks, outputs[faulty].values
        found = Diagnosis(patterns.name(marks, values, references[faulty].value, sides), patterns.draw(marks))
    elif reason in (Reason.OUT_OF_BOUNDS, Reason.RACE):
        found = Diagnosis("the output can still come out right, so comparing values would miss this")
    if reason is Reason.IMPRECISE and attempt.case.sizes:
        growth = _growth(reruns, attempt.case, int(np.argmax(excesses)) if faulty is None else faulty)
        found = replace(found, pattern=growth or found.pattern)
    return found


def _growth(reruns: Reruns, case: Case, output: int) -> str | None:
    """Which size one output's error grows with, relative to that of rounding. It must grow at each of two steps."""

    def error(other: Case) -> float:
        excesses: list[float] = []
        count, call = 0, reruns.call_of(other)
        while (
            count < _LEAST_ERRORS and len(excesses) < _MOST_DRAWS and len(excesses) * other.numel < MOST_ELEMENTS // 8
        ):
            problem = Problem(reruns.spec, other, np.random.default_rng(len(excesses)))
            values = reruns.survey(Attempt(other, call, problem, 0, None))[output].values
            excesses.append(problem.references[output].excess(values))
            count += values.size // values.shape[-1] * 64 if values.ndim > 1 else values.size  # a row errs as one
        return float(np.sqrt(np.mean(np.square(excesses))))

    base, domain = error(case), reruns.spec.domain
    names = list(inspect.signature(case.build).parameters)
    for index in reversed(range(len(case.sizes))):
        size = case.sizes[index]
        halfway, larger = (case.resized(index, factor * size) for factor in (_GROWTH // 4, _GROWTH))
        if not reruns.can_hold(larger) or (domain and not domain.contains(larger)):
            continue
        if (grown := error(larger)) > 2 * base and 1.2 * base < error(halfway) < grown / 1.2:
            name = names[index].upper() if len(names[index]) == 1 else names[index]
            figures = f"{base:,.1f}× that of rounding at {size}, and {grown:,.1f}× at {_GROWTH * size}"
            return f"the error grows with {name}: {figures}"
    return None
