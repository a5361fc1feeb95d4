"""The answers of a harvested op: its own kernel, run in fp64, with a tolerance from its own honest error.

That error is sampled. The kernel runs once as it is, and a few times in fp64 with an error after each op that rounds.
Two such runs tell a right kernel from a plainly wrong one. A near miss is judged again, with many more.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import ml_dtypes
import numpy as np

from triton_mutate.base.errors import UsageError
from triton_mutate.capture.hardware import hardware_of
from triton_mutate.capture.trace import Launch
from triton_mutate.grader.checks.answers import Answers, StoredAnswers, usual_values
from triton_mutate.grader.checks.comparison import Reference, extent
from triton_mutate.grader.checks.host_steps import run_host_step
from triton_mutate.grader.checks.problem import Problem
from triton_mutate.grader.checks.simulation import Simulation, allocate
from triton_mutate.grader.checks.widening import as_wide, may_jump, widened
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.fixed_launches import LaunchRecording
from triton_mutate.grader.sandbox.protocol import CANDIDATE_FILE
from triton_mutate.grader.stops import as_stop
from triton_mutate.grader.verdict import Failure, Stop, Undecided
from triton_mutate.ir.dtypes import bits, is_float, widen
from triton_mutate.ir.text import source_lines
from triton_mutate.seeds import Case, Expected, Spec
from triton_mutate.seeds.harvested.cases import LaunchCase, LaunchSpec
from triton_mutate.simulator.arguments import bind
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.views import array_of

_QUICK_RUNS, THOROUGH_RUNS = 2, 16
_DEVIATIONS = 6.0  # how far one element may be off, in its own typical errors
_TOGETHER = 2.5  # and all of them together
_LUCK = 30.0  # how far below an element's typical error that of a few runs may fall
_NEAR_OVERFLOW = 2.0**100
_MOST_OPEN = 0.1  # the share of an output's elements that may have no one right value


class Unusable(Undecided):
    """The original gives no answer to judge by, on these values."""


class NoNumbers(Unusable):
    pass


class NoChange(Unusable):
    pass


class LaunchProblem(Answers):
    """One draw of a fixed launch's values, with the answers. Making one raises `Stop` if the original fails on it."""

    def __init__(self, case: LaunchCase, original: LaunchRecording, rng: np.random.Generator) -> None:
        super().__init__(case, rng)
        self._call, launch = original.traces(case)[0].calls[0], original.launch(case)
        self.kernel, self._hardware = original.executable(launch), hardware_of(launch.kernel.options, original.target)
        self.original, self._seconds = (self.kernel.module.fingerprint, launch.arguments), original.deadline.seconds
        self.lines = {line for file, line in source_lines(launch.kernel.ir) if file == CANDIDATE_FILE}
        self._is_magnified = case.is_magnified
        self._has_floats = any("f" in kind.element for op in self.kernel.module.ops for kind in op.types)
        memory = Simulation(original, original.deadline).replay(self._call, self.inputs)
        self._require_written(self._call.outputs, memory)
        self._own = [array_of(memory[view.buffer], view) for view in self._call.outputs]
        self._exact = self._in_fp64(0) if self._has_floats else self._own
        self.references = self._references(self.expected(_QUICK_RUNS))
        self.unused = [
            np.isnan(widen(old)) & (bits(old) == bits(new)) if old is not None and is_float(old.dtype) else None
            for old, new in zip(self.before, self._own, strict=True)
        ]

    def _compare(self, number: int, got: np.ndarray) -> None:
        try:
            super()._compare(number, got)
        except Failure:
            if not self._is_near_miss(self.references[number], got):
                raise
            self._thorough[number].check(self.names[number], got)

    def require_sharp(self) -> None:
        """Raise `Unusable` unless the tolerances refuse what is plainly wrong."""
        has_answer = False
        for name, reference, before in zip(self.names, self.references, self.before, strict=True):
            value = reference.value
            is_open = np.broadcast_to(np.isinf(reference.allowed), value.shape)
            counted = np.ones(value.shape, bool) if before is None else bits(before) != bits(value.astype(before.dtype))
            counted &= ~(np.isnan(widen(before)) & is_open) if before is not None and is_float(before.dtype) else True
            if (is_open & counted).sum() > _MOST_OPEN * counted.sum():
                raise NoNumbers(f"{name} is NaN, or does not repeat, {extent(np.atleast_1d(is_open & counted))}")
            if not (counted := counted & ~is_open & (value != 0)).any():
                continue
            halved = value / 2 if is_float(reference.dtype) else np.zeros_like(value)
            if not (reference.is_wrong(halved) | np.isinf(value))[counted].mean() > 0.5:
                raise Unusable(f"the tolerance of {name} would accept zeros, or half of each value")
            has_answer = True
        if not has_answer:
            raise NoChange("it writes nothing but zeros, or what was there")

    @property
    def error(self) -> float:
        """What its floats may be off by, relative to their size."""
        errors = [0.0]
        for reference in (reference for reference in self.references if is_float(reference.dtype)):
            counted = np.isfinite(reference.allowed) & np.isfinite(reference.value)
            if size := np.linalg.norm(reference.value[counted]):
                errors.append(float(np.linalg.norm(np.asarray(reference.allowed)[counted]) / size))
        return min(max(errors), 1.0)

    def _is_near_miss(self, reference: Reference, got: np.ndarray) -> bool:
        wrong = reference.is_wrong(got)
        if wrong.sum() > max(wrong.size / 10, 4) or not self._has_floats:
            return False
        if may_jump(self.kernel.module) and wrong.sum() <= max(wrong.size / 100, 4):
            return True
        if not is_float(got.dtype):
            return False
        allowed = np.asarray(reference.allowed)
        with np.errstate(invalid="ignore"):
            errors = np.abs(widen(got) - reference.value)[wrong]
        return bool((errors <= _LUCK * allowed[np.isfinite(allowed)].max(initial=0)).all())

    @cached_property
    def _thorough(self) -> list[Reference]:
        return self._references(self.expected(THOROUGH_RUNS))

    def expected(self, runs: int) -> list[Expected]:
        tallies = [_Tally(exact, self._is_magnified) for exact in self._exact]
        for seed in range(1 + runs * self._has_floats):
            for tally, values in zip(tallies, self._in_fp64(seed) if seed else self._own, strict=True):
                tally.add(values)
        return [tally.expected(runs) for tally in tallies]

    def _in_fp64(self, seed: int) -> list[np.ndarray]:
        *copies, launch = self._call.steps
        assert isinstance(launch, Launch)
        memory, deadline = allocate(self._call, self.inputs), Deadline(self._seconds)
        for step in copies:
            run_host_step(step, memory)  # type: ignore[arg-type]
        arguments = [as_wide(value) for value in bind(self.kernel, launch.arguments)]
        options = RunOptions(lambda _: deadline.check("the original"), False, hardware=self._hardware, seed=seed)
        try:
            with as_stop():
                widened(self.kernel).launch(launch.grid, arguments, dict(enumerate(memory, 1)), options)
        except Stop as stop:
            raise Unusable(f"the original does not run in fp64: {stop.message}") from None
        return [array_of(memory[view.buffer], view) for view in self._call.outputs]


class _Tally:
    """How far one output strays from the exact one, over some runs."""

    def __init__(self, exact: np.ndarray, may_overflow: bool) -> None:
        """With `may_overflow`, what is infinite or nearly so is left open: another order may give NaN there."""
        self.exact = exact
        self._value = np.asarray(as_wide(exact))
        self._squares = np.where(may_overflow & (np.abs(self._value) > _NEAR_OVERFLOW), np.inf, 0)

    def add(self, values: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            differs = as_wide(values) != self._value
            error = np.square(as_wide(values) - self._value) if is_float(values.dtype) else np.inf
            self._squares += np.where(differs, error, 0)

    def expected(self, runs: int) -> Expected:
        value, dtype = self._value, self.exact.dtype
        is_open = ~np.isfinite(self._squares)
        if not is_float(dtype):
            return Expected(value, np.where(is_open, np.inf, 0) if is_open.any() else 0, dtype.name)
        value = np.where(is_open, 0, value)
        epsilon, size = float(ml_dtypes.finfo(dtype).eps), np.where(np.isinf(value), 0, np.abs(value))
        typical = np.sqrt(np.where(is_open, 0, self._squares) / runs)
        # What a few runs show of one element is partly luck, so its row and the rest of the output have a say.
        in_row = np.sqrt(np.square(typical).mean(-1, keepdims=True)) if typical.ndim and typical.size else typical
        relative = np.minimum(typical[size > 0] / size[size > 0], 4 * epsilon)
        usual = math.sqrt(np.square(relative).mean()) if relative.size else 0.0
        most = _DEVIATIONS * np.maximum(np.maximum(typical, usual * size), np.minimum(in_row, _LUCK * typical))
        # The exact values were rounded as they were stored, which adds to the distance from them.
        together = _TOGETHER * typical / epsilon + size / 8
        return Expected(value, np.where(is_open, np.inf, 0), dtype.name, False, most / epsilon, together)


@dataclass
class Oracle:
    """An op's oracle during one verdict. Its time is not the candidate's."""

    spec: LaunchSpec
    original: Callable[[], LaunchRecording]
    waiting: Deadline
    kept: dict[int, Answers] = field(default_factory=dict)  # by launch, for the values that it usually has
    reach: frozenset[int] | None = None  # of a mutant, which cannot know the answers and matters only if it fails

    def usual(self, case: LaunchCase) -> Answers:
        if case.number not in self.kept:
            try:
                self.kept[case.number] = self.draw(case, usual_values(case))
            except Stop as stop:
                raise _original_fails(stop, case) from None
        return self.kept[case.number]

    def draw(self, case: LaunchCase, rng: np.random.Generator) -> Answers:
        """Raises `Unusable`. A student's copy has answers for the usual values alone, and so gives those."""
        with self.waiting.paused():
            if self.spec.harvested.has_answers:
                return StoredAnswers(case, self.spec.read)
            return draw_answers(case, self.original(), rng)


def draw_answers(case: LaunchCase, original: LaunchRecording, rng: np.random.Generator) -> LaunchProblem:
    """Raises `Unusable`."""
    try:
        problem = LaunchProblem(case, original, rng)
    except Failure as failure:
        raise Unusable(
            f"{failure.reason}: {failure.message}" + f", on line {failure.line}" * bool(failure.line)
        ) from None
    if not case.is_magnified:  # or much may overflow, and the op's other launches are the sharp ones
        problem.require_sharp()
    return problem


def _original_fails(stop: Stop, case: Case) -> Exception:
    if not isinstance(stop, Unusable):  # this machine's trouble, and not the op's
        return Undecided(f"the op's own kernel was not run to its end: {stop.message}")
    return UsageError(f"the op's own kernel.py gives no answer on {str(case)[:200]}: {stop.message}")


def draw_problem(spec: Spec, case: Case, rng: np.random.Generator) -> Problem:
    return spec.oracle.draw(case, rng) if isinstance(spec, LaunchSpec) else Problem(spec, case, rng)
