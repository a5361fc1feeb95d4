"""The inputs to try on missed mutants, in the order that suits each kind of fault."""

import abc
import gc
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from triton_mutate.mutator.fault import Kind
from triton_mutate.mutator.harness.runner import Runner
from triton_mutate.mutator.harness.runs import Ending, Line, Run, real_path
from triton_mutate.mutator.harness.workers import Imports
from triton_mutate.mutator.probes.assumptions import meets
from triton_mutate.mutator.probes.calls import ALL, GRADIENT, MAGNITUDES, OTHER_CONFIGS, VariedCall
from triton_mutate.mutator.probes.execution import (
    Execution,
    TooSlow,
    cpu_limit,
    difference,
    execute,
    has_passed,
    rounding_of,
)
from triton_mutate.mutator.probes.helpers import tuned_kernels
from triton_mutate.mutator.probes.literals import NoLiteral
from triton_mutate.mutator.probes.overflow import Overflow, find_overflows
from triton_mutate.mutator.probes.parameters import VariedTest, by_function, variants
from triton_mutate.mutator.probes.recording import Library, Recorder
from triton_mutate.mutator.probes.source import Snippet, call_snippet, test_snippet
from triton_mutate.mutator.probes.tensors import LAYOUTS
from triton_mutate.mutator.probes.watching import SMALL_WORK, Sighting, watching
from triton_mutate.mutator.suite.baseline import Baseline
from triton_mutate.search.cases import Case
from triton_mutate.search.inferred import Inferred

_MOST_FUNCTIONS, _MOST_VARIANTS = 8, 4
_INPUT_SECONDS = 5
_LARGEST_SIZE = 5000
_MANY_ROWS = 4096
_IMMATERIAL: dict[Any, Any] = {"layout": None, "tuned": None}  # a result that these have changed is wrong
# Which inputs to take from, and how many in each turn. The last entry has all the turns that are left.
_USUAL = (
    ("uneven", 4),
    ("many rows", 4),
    ("sizes", 4),
    ("configs", 2),
    ("plain", 2),
    ("flags", 4),
    ("layouts", 1),
    ("values", 2),
    ("call sizes", 2),
)
_PRECISION = (("precision", 6), ("plain", 1), ("flags", 2), ("values", 2), ("sizes", 1))
_STRIDES = (("layouts", 6), ("uneven", 2), ("flags", 2), ("many rows", 2), ("sizes", 2), ("call sizes", 1))
_FORMULA = (
    ("uneven", 2),
    ("plain", 2),
    ("many rows", 2),
    ("flagged values", 2),
    ("values", 5),
    ("flags", 4),
    ("sizes", 2),
    ("call sizes", 1),
)
_PLANS: dict[Kind, Sequence[tuple[str, int]]] = {
    Kind.INT32_OVERFLOW: (("far", 2),),
    Kind.WRONG_DIMENSION: (("uneven", 2), ("split", 8), ("groups", 8), *_USUAL[1:]),
    **dict.fromkeys((Kind.LOW_PRECISION, Kind.NARROWING_CAST, Kind.TF32), _PRECISION),
    **dict.fromkeys((Kind.STRIDE_ASSUMPTION, Kind.MISSING_CONTIGUOUS, Kind.FALSE_PROMISE), _STRIDES),
    **dict.fromkeys((Kind.WRONG_FORMULA, Kind.UNSTABLE_MATHS), _FORMULA),
}
_PRECISION_CHANGES: list[dict[Any, Any]] = [
    {"dtype": dtype, "values": how and (ALL, how)}
    for how in (None, "huge", "vast", "large", "far above zero", "tiny")
    for dtype in ("float32", "float16", "bfloat16")
    if (dtype, how) != ("float16", "vast")
]
_PRECISION_CHANGES[5:5] = [  # gradients as they are under a loss scale, so that sums and products overflow fp16
    {"dtype": "float16", "loss_scale": 60_000},
    {"dtype": "float16", "loss_scale": 300, "weights": 300, "values": (ALL, "huge")},
]


class Candidate(abc.ABC):
    is_test: bool  # the user's own, at other parameters
    input: str
    fault = ""  # that stops the original on it
    needs: "Candidate | None" = None  # to be clean too, or this one is no input that the code means to take
    rivals: "Sequence[Candidate]" = ()  # nor is it if one of these is clean
    is_steady = True  # its result does not depend on the GPU's random numbers
    is_far = False  # it has rows that lie gigabytes apart, which only a mutant of an offset's width may be given

    @abc.abstractmethod
    def step(self) -> Run: ...

    @abc.abstractmethod
    def _first_run(self) -> Run | None: ...

    @property
    @abc.abstractmethod
    def snippet(self) -> Snippet | None: ...

    @cached_property
    def original(self) -> Run | None:
        """With no mutant. None unless that is clean."""
        if (self.needs and not self.needs.original) or any(rival.original for rival in self.rivals):
            return None
        if self.is_far:
            gc.collect()
        try:
            with cpu_limit(_INPUT_SECONDS):
                run = self._first_run()
        except TooSlow:
            return None
        self.fault = run.summary.partition(": ")[2] if run and run.ending is Ending.CHECKED else ""
        return run if run and run.ending is Ending.PASSED and run.launches else None


class _TestCandidate(Candidate):
    is_test = True

    def __init__(self, runner: Runner, assumptions: Sequence[str], test: VariedTest, case: Case) -> None:
        self._runner, self._test, self._parameters = runner, test.test, test.parameters(case)
        self.input, self._is_allowed = test.describe(case), meets(assumptions, self._parameters)

    def step(self) -> Run:
        return self._runner.run(self._test, parameters=self._parameters)

    def _first_run(self) -> Run | None:
        return self.step() if self._is_allowed and self.snippet else None

    @cached_property
    def snippet(self) -> Snippet | None:
        try:
            return test_snippet(self._runner, self._test, self._parameters)
        except NoLiteral:
            return None


class _CallCandidate(Candidate):
    is_test = False
    output_side = 0  # that its first output must have, or the code has ignored a part of the input

    def __init__(self, runner: Runner, assumptions: Sequence[str], call: VariedCall, case: Case) -> None:
        self._log, self._assumptions, self._call, self._case = runner.log, assumptions, call, case
        self._program = call.program(case)
        self.is_far = any(spec.layout == "far apart" for spec in self._program.tensors)
        self.input, self._expected, self._rounding = self._program.description, dict[str, np.ndarray](), 0.0

    def _execute(self, seed: int = 0) -> Execution:
        require = partial(self._call.require, self._assumptions, self._case)
        return execute(self._call.call, self._program, self._log, seed, require)

    def step(self) -> Run:
        done = self._execute()
        if not done.error and (found := difference(self._expected, done.results, self._rounding)):
            done.run.ending, done.run.detail = Ending.FAILED, found
        return done.run

    def _first_run(self) -> Run | None:
        with watching(self._log) as sighting:
            done = self._execute()
        self._expected, self._rounding = done.results, rounding_of(self._program, sighting.has_products)
        if any(values.dtype.kind == "f" and np.isnan(values).any() for values in done.results.values()):
            return None
        if self.output_side and self.output_side not in np.shape(done.results.get("out[0]", 0)):
            return None
        if has_passed(done) and any(map(self._case.settings.get, _IMMATERIAL)):
            usual = execute(self._call.call, self._call.program(self._case.changed(_IMMATERIAL)), self._log)
            return None if difference(usual.results, done.results, self._rounding) else done.run
        return done.run

    @cached_property
    def is_steady(self) -> bool:  # type: ignore[override]
        return not difference(self._expected, self._execute(seed=1).results, self._rounding / 10)

    @property
    def snippet(self) -> Snippet:
        return call_snippet(self._call.call, self._program)


@dataclass(eq=False)
class Subject:
    """One case of a test, or one of the calls that it makes."""

    lines: set[Line]
    inputs: dict[str, list[Candidate]] = field(default_factory=lambda: defaultdict(list))
    find_overflows: Callable[[], dict[str, Overflow | None]] | None = None


class Candidates:
    def __init__(
        self, runner: Runner, baseline: Baseline, library: Library, assumptions: Sequence[str], lines: Collection[Line]
    ) -> None:
        """From the tests that launch any of these lines."""
        self._runner, self._assumptions, self._runs = runner, assumptions, baseline.runs
        self._recorder = Recorder(library, runner.log)
        covering = [run for run in self._runs.values() if not run.lines.isdisjoint(lines)]
        functions = by_function([run.test for run in sorted(covering, key=lambda run: run.work)])
        siblings = by_function(list(runner.items))
        rows = [
            itertools.islice(variants(runner, cases, siblings[name]), _MOST_VARIANTS)
            for name, cases in functions.items()
        ]
        self._tests = list(_in_turns(rows))
        files = {file for file, _ in lines}
        names = (name for name, file in Imports.so_far(None).modules.items() if real_path(file) in files)
        self._tuned = [name for name in names if tuned_kernels(name)][:1]
        self._subjects: dict[VariedTest, list[Subject]] = {}

    def launching(self, lines: Collection[Line]) -> list[Subject]:
        tests = [test for test in self._tests if not self._runs[test.test].lines.isdisjoint(lines)]
        subjects = [subject for test in tests[:_MOST_FUNCTIONS] for subject in self._subjects_of(test)]
        return [subject for subject in subjects if not subject.lines.isdisjoint(lines)]

    def suited_to(self, kind: Kind, lines: Collection[Line]) -> Iterator[Candidate]:
        subjects, plan = self.launching(lines), _PLANS.get(kind, _USUAL)
        sources = {name: _in_turns([subject.inputs[name] for subject in subjects]) for name, _ in plan}
        while turn := [found for name, count in plan for found in itertools.islice(sources[name], count)]:
            yield from turn

    def _subjects_of(self, test: VariedTest) -> list[Subject]:
        if test not in self._subjects:
            known, domain = len(self._recorder.calls), test.domain
            make = partial(_TestCandidate, self._runner, self._assumptions, test)
            small = domain.reduced(domain.anchor, SMALL_WORK)
            subject = Subject(self._runs[test.test].lines)
            for case in dict.fromkeys([domain.uneven(small), small, domain.anchor]):
                candidate = make(case)
                with watching(self._runner.log) as sighting, self._recorder.recording():
                    has_run = candidate.original or (not candidate.snippet and not candidate.step().has_failed)
                if has_run:
                    subject.inputs["uneven"] += [candidate] * (not test.is_given(case))
                    subject.inputs["sizes"] += map(make, _neighbours(test, case, sighting))
                    break
                del self._recorder.calls[known:]
            calls = [self._of_call(VariedCall(call)) for call in self._recorder.calls[known:]]
            self._subjects[test] = [subject, *filter(None, calls)]
        return self._subjects[test]

    def _of_call(self, call: VariedCall) -> Subject | None:
        make, domain = partial(_CallCandidate, self._runner, self._assumptions), call.domain
        small = domain.reduced(domain.anchor, SMALL_WORK)
        for call.has_backward, case in itertools.product((True, False), dict.fromkeys([domain.uneven(small), small])):
            with watching(self._runner.log) as sighting:
                if original := (plain := make(call, case)).original:
                    break
        else:
            return None
        names, widest = call.tensor_names(), {"dtype": "float32"} if call.dtype else {}
        usual = [layout for layout in LAYOUTS if layout != "far apart"]
        values = [(whose, how) for whose in (ALL, *names) for how in MAGNITUDES]
        changes: dict[str, Iterable[dict[Any, Any]]] = {
            "flags": call.other_flags(),
            "layouts": ({"layout": (whose, layout)} for whose in (ALL, *names, GRADIENT) for layout in usual),
            "far": ({"layout": (whose, "far apart")} for whose in names),
            "values": (widest | {"values": change} for change in values),
            "flagged values": (flag | widest | {"values": (ALL, "tiny")} for flag in call.other_flags()),
            "precision": _PRECISION_CHANGES,
            "configs": ({"tuned": (module, index)} for index in OTHER_CONFIGS for module in self._tuned),
        }
        subject, seen = Subject(original.lines), {plain.input}
        subject.inputs["plain"].append(plain)
        subject.find_overflows = partial(
            find_overflows,
            domain,
            case,
            lambda other: bool(make(call, other).original),
            lambda other: call.program(other).description,
            sighting.tiles,
            self._runner.log,
        )
        for name, found in changes.items():
            for candidate in (make(call, case.changed(change)) for change in found):
                subject.inputs[name] += [candidate] * (candidate.input not in seen or name == "precision")
                seen.add(candidate.input)
        for tall in _with_many_rows(domain, case) if sighting.has_thin_tile else ():
            others = ({}, widest | {"values": (ALL, "huge")}, *call.other_flags())
            subject.inputs["many rows"] += (make(call, tall.changed(change)) for change in others)
        for split, one, other in call.splits():
            for ways in ((one, other), (other, one)):
                subject.inputs["split"].append(candidate := make(split, ways[0]))
                candidate.needs = make(split, ways[1])
        for split, grouped, heads in call.groupings():
            candidate = make(split, grouped)
            candidate.output_side, candidate.rivals = heads, tuple(subject.inputs["groups"])
            subject.inputs["groups"].append(candidate)
        loose = VariedCall(call.call, loose=True)
        loose.has_backward = call.has_backward
        if len(loose.domain.sizes) > len(domain.sizes):
            subject.inputs["plain"].append(make(loose, loose.domain.uneven(loose.domain.anchor)))
        subject.inputs["call sizes"] += (make(call, other) for other in _neighbours(call, case, sighting))
        return subject


def _with_many_rows(domain: Inferred, case: Case) -> Iterator[Case]:
    """A launcher that gave each program one row may give it several once there are many, and they are short."""
    for index in (index for index, size in enumerate(domain.sizes) if size.is_free):
        for rows in (_MANY_ROWS * domain.sizes[index].step, domain.sizes[index].ordinary(_MANY_ROWS + 1)):
            if domain.contains(tall := case.resized(index, rows)):
                yield domain.reduced(tall, SMALL_WORK, keep=index)
        return


def _neighbours(varied: VariedTest | VariedCall, case: Case, sighting: Sighting) -> list[Case]:
    found = varied.domain.neighbours(case, sighting.tiles, SMALL_WORK)
    return [other for other in found if max(other.sizes) <= max(_LARGEST_SIZE, 3 * max(sighting.tiles, default=0))]


def _in_turns(rows: Iterable[Iterable[Any]]) -> Iterator[Any]:
    return (item for column in itertools.zip_longest(*rows) for item in column if item is not None)
