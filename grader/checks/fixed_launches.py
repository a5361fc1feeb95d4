"""Decides whether a candidate for a harvested op is right: on each launch's usual values, and then on fresh ones."""

import contextlib
from collections.abc import Callable

from triton_mutate.grader.checks import resources
from triton_mutate.grader.checks.answers import Answers
from triton_mutate.grader.checks.oracle import Oracle, Unusable
from triton_mutate.grader.checks.whole_cases import WholeCases
from triton_mutate.grader.sandbox.fixed_launches import LaunchRecording
from triton_mutate.grader.sandbox.protocol import Depth
from triton_mutate.grader.stops import about
from triton_mutate.grader.verdict import Failure, Reason
from triton_mutate.seeds.harvested.cases import LaunchCase, LaunchSpec

_DRAWS = 3  # of fresh values, until the original takes one


def check_launches(whole: WholeCases, progress: Callable[[float], None]) -> None:
    """Raise `Stop` unless the candidate is right."""
    spec, recording = whole.spec, whole.recording
    assert isinstance(spec, LaunchSpec) and isinstance(recording, LaunchRecording)
    oracle: Oracle = spec.oracle
    others = []  # the launches for which it compiles to other code than the original
    for done, case in enumerate(spec.launches, 1):
        if not (oracle.reach and oracle.reach.isdisjoint(oracle.usual(case).lines)):
            with about(case):
                whole.note(traces := recording.traces(case))
            answers = oracle.usual(case)
            with about(case, traces[0]):
                if not _is_original(recording, case, answers):
                    others.append(case)
                    whole.run_on(case, answers)
        whole.passed[case.key] = case
        progress(0.4 * done / len(spec.launches))
    if oracle.reach is not None:
        return
    for done, case in enumerate(others, 1):
        with about(case, recording.traces(case)[0]):
            _run_on_fresh_values(whole, oracle, case)
        progress(0.4 + 0.4 * done / len(others))
    _check_timed_launch(whole, oracle, spec)
    resources.assemble_inline_ptx(recording, others)
    for case in others:
        with about(case):
            _require_fit(recording, case)
    if others:  # a first stage that is right says nothing of the later ones
        with about(spec.timing[0]):
            recording.build(recording.launch(spec.timing[0]), Depth.RESOURCES)


def _check_timed_launch(whole: WholeCases, oracle: Oracle, spec: LaunchSpec) -> None:
    """It has the library's own sizes, which the others may not reach. A student's copy has no answers to it."""
    case, recording = spec.timing[0], whole.recording
    assert isinstance(case, LaunchCase) and isinstance(recording, LaunchRecording)
    if spec.harvested.has_answers or not case.launch.can_be_checked:
        return
    with about(case):
        (trace,) = recording.traces(case)
    with oracle.waiting.paused():
        original = oracle.original()
        theirs = original.outline(original.traces(case)[0].calls[0])
    if recording.outline(trace.calls[0]) != theirs:
        with about(case, trace):
            _run_on_fresh_values(whole, oracle, case)


def _is_original(recording: LaunchRecording, case: LaunchCase, answers: Answers) -> bool:
    launch = recording.launch(case)
    return (recording.executable(launch).module.fingerprint, launch.arguments) == answers.original


def _run_on_fresh_values(whole: WholeCases, oracle: Oracle, case: LaunchCase) -> None:
    rng = whole.note(whole.recording.traces(case))
    for _ in range(_DRAWS):
        with contextlib.suppress(Unusable):
            return whole.run_on(case, oracle.draw(case, rng))


def _require_fit(recording: LaunchRecording, case: LaunchCase) -> None:
    launch = recording.launch(case)
    if resources.may_not_fit(recording, launch) and recording.find_over_limit([launch]):
        recording.traces(case)  # which now raises what Triton would
        raise Failure(Reason.COMPILE_ERROR, "the kernel does not fit the target")
