"""Counts how often a launcher compiles and autotunes as its sizes vary. That needs no GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from triton_mutate.capture.trace import Kernel
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.stops import about
from triton_mutate.grader.verdict import Failure, Reason, Undecided
from triton_mutate.search import constants
from triton_mutate.search.domain import Observed
from triton_mutate.seeds import Case, Spec

_RUN = 8
_LEAST_THRESHOLD, _MOST_THRESHOLDS = 256, 8


@dataclass(frozen=True)
class Counts:
    compilations: int  # under one config, so that a longer list of configs is no fault
    tunings: int


def count(sweep: Sequence[Case], recording: Recording) -> Counts:
    kernels: set[Kernel] = set()
    tunings: set[str] = set()
    for case in recording.ahead(sweep, ()):
        with about(case):
            trace = recording.traces(case, choices=())[0]
        kernels |= {launch.kernel for launch in trace.launches}
        tunings.update(trace.tunings)
    return Counts(len(kernels), len(tunings))


def compare(spec: Spec, candidate: Recording, seed: Recording) -> None:
    """Raise a `Failure` if the candidate compiles or tunes more often than the seed."""
    if not spec.sweep:
        raise Undecided("this op has no sweep of sizes to count compilations over")
    _compare_on(spec.sweep, candidate, seed, spare=0)
    for sweep in _further_sweeps(spec, candidate.source):
        # Another tile size or alignment may begin among these. What goes with every size is far more than that.
        _compare_on(sweep, candidate, seed, spare=len(sweep) // 2 - 1)


def _compare_on(sweep: Sequence[Case], candidate: Recording, seed: Recording, spare: int) -> None:
    found = count(sweep, candidate)
    if max(found.compilations, found.tunings) <= spare:
        return
    allowed = count(sweep, seed)
    for verb, times, most in (
        ("compiles", found.compilations, allowed.compilations),
        ("autotunes", found.tunings, allowed.tunings),
    ):
        if times > most + spare:
            message = f"over {len(sweep)} sizes it {verb} {times} times, where the seed needs {most}"
            failure = Failure(Reason.RECOMPILES, message)
            failure.case = f"from {sweep[0]} to {sweep[-1]}"
            raise failure


def _further_sweeps(spec: Spec, source: bytes) -> Iterator[list[Case]]:
    """The sizes that vary in the op's sweep, in a short run: near the largest size, and past each constant."""
    last, domain = spec.sweep[-1], spec.domain or Observed([*spec.sweep, *spec.limits, *spec.timing])
    varying = [index for index in range(len(last.sizes)) if len({case.sizes[index] for case in spec.sweep}) > 1]
    thresholds = sorted(value for value in constants.in_source(source).thresholds if value >= _LEAST_THRESHOLD)
    for index in varying:
        largest = max(case.sizes[index] for case in (*spec.limits, *spec.timing))
        for start in {*thresholds[-_MOST_THRESHOLDS:], largest * 3 // 4}:
            sweep = [last.resized(index, start + 1 + 16 * step) for step in range(_RUN)]
            if all(map(domain.contains, sweep)):
                yield sweep
