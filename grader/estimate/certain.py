"""What is sure about speed with no GPU."""

from collections.abc import Sequence
from dataclasses import replace

from triton_mutate.grader.formats.candidate import Candidate, header
from triton_mutate.grader.formats.timings import find_timing
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.verdict import Outcome, Reason, Task, Verdict
from triton_mutate.seeds import Case


def does_what_the_seed_does(candidate: Recording, seed: Recording, cases: Sequence[Case]) -> bool:
    """Whether on every case each of the seed's configs is among the candidate's, step for step.

    An autotuner takes the fastest, so more configs do no harm. The first call is left out, since it is not timed.
    """

    def configs(recording: Recording, case: Case) -> set[tuple[bytes, ...]]:
        traces = recording.traces(case)
        return {tuple(recording.outline(call, options=True) for call in trace.calls[1:]) for trace in traces}

    pairs = zip(candidate.ahead(cases), seed.ahead(cases), strict=True)
    return bool(cases) and all(configs(seed, case) <= configs(candidate, case) for case, _ in pairs)


def with_stored_timing(verdict: Verdict, candidate: Candidate) -> Verdict:
    """An exercise that has not been touched is as slow as it was measured to be."""
    if not (candidate.task is Task.OPTIMIZE and verdict.verdict is Outcome.UNVERIFIED and verdict.correct):
        return verdict
    ratio, device = _stored_timing(candidate, verdict.untouched) or (0, "")
    if ratio <= candidate.task.speed_limit:
        return verdict
    message = (
        f"it is the exercise unchanged: right, but measured at {ratio:.2f}× the seed's time on the {device}; "
        f"the limit is {candidate.task.speed_limit}×"
    )
    return replace(verdict, verdict=Outcome.FAIL, reason=Reason.TOO_SLOW, message=message, untouched=True)


def _stored_timing(candidate: Candidate, is_untouched: bool) -> tuple[float, str] | None:
    is_known = is_untouched and len(candidate.handed_out) == 1
    text = (candidate.handed_out[0] if is_known else candidate.source).decode("utf-8-sig", "replace")
    code = text.replace("\r\n", "\n").removeprefix(header(candidate.op, candidate.task))
    if timing := find_timing(candidate.op, code):
        return timing.ratio, timing.device
    return candidate.measured if is_known else None
