"""Counts how often a launcher compiles and autotunes as its sizes vary. That needs no GPU."""

from dataclasses import dataclass

from triton_mutate.capture.trace import Kernel
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.stops import about
from triton_mutate.grader.verdict import Failure, Reason, Undecided
from triton_mutate.seeds import Spec


@dataclass(frozen=True)
class Counts:
    compilations: int  # under one config, so that a longer list of configs is no fault
    tunings: int


def count(spec: Spec, recording: Recording) -> Counts:
    kernels: set[Kernel] = set()
    tunings: set[str] = set()
    for case in spec.sweep:
        with about(case):
            trace = recording.traces(case, choices=())[0]
        kernels |= {launch.kernel for launch in trace.launches}
        tunings.update(trace.tunings)
    return Counts(len(kernels), len(tunings))


def compare(spec: Spec, candidate: Recording, seed: Recording) -> Counts:
    """Raise a `Failure` if the candidate compiles or tunes more often than the seed."""
    if not spec.sweep:
        raise Undecided("this op has no sweep of sizes to count compilations over")
    found, allowed = count(spec, candidate), count(spec, seed)
    for verb, times, most in (
        ("compiles", found.compilations, allowed.compilations),
        ("autotunes", found.tunings, allowed.tunings),
    ):
        if times > most:
            failure = Failure(
                Reason.RECOMPILES, f"over {len(spec.sweep)} sizes it {verb} {times} times, where the seed needs {most}"
            )
            failure.case = f"from {spec.sweep[0]} to {spec.sweep[-1]}"
            raise failure
    return found
