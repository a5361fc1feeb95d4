"""Measures a candidate against the seed over an op's timing shapes."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from triton_mutate.grader.deadline import Deadline
from triton_mutate.grader.examination import about
from triton_mutate.grader.gpu.device import Timer
from triton_mutate.grader.gpu.jobs import Binary, Faulted, Job, Timed
from triton_mutate.grader.gpu.packing import binaries_of, job_inputs
from triton_mutate.grader.record.protocol import Depth
from triton_mutate.grader.record.recording import Recording
from triton_mutate.grader.seed import Choices, Seed
from triton_mutate.grader.trace import Kernel, Trace
from triton_mutate.grader.verdict import Failure, ShapeTiming, Speed
from triton_mutate.seeds import Case

_SECONDS_PER_SHAPE = 0.5


@dataclass(frozen=True)
class _Side:
    """The candidate or the seed on one case, with a trace for each config."""

    recording: Recording
    traces: list[Trace]

    @property
    def binaries(self) -> dict[Kernel, Binary]:
        return binaries_of(self.recording, (launch for trace in self.traces for launch in trace.launches))

    @property
    def has_several_tuners(self) -> bool:
        return len(self.traces) > 1 and any(len(trace.choices) > 1 for trace in self.traces)

    def best_choices(self, times: list[float]) -> Choices:
        """Each autotuner's best config. After the first trace, each changes that of one: the last that it names."""
        if not self.has_several_tuners:
            return self.traces[times.index(min(times))].choices
        best = [(times[0], 0)] * max(len(trace.choices) for trace in self.traces)
        for trace, each in zip(self.traces[1:], times[1:], strict=True):
            best[len(trace.choices) - 1] = min(best[len(trace.choices) - 1], (each, trace.choices[-1]))
        return tuple(choice for _, choice in best)

    def under(self, case: Case, choices: Choices) -> "_Side":
        return _Side(self.recording, self.recording.traces(case, choices))


def measure(
    gpu: Timer,
    cases: Sequence[Case],
    candidate: Recording,
    seed: Seed,
    deadline: Deadline,
    progress: Callable[[float], None],
) -> Speed:
    shapes = []
    seed.start_builds(cases[0])
    for case, _ in zip(candidate.ahead(cases), seed.recording.ahead(cases), strict=True):
        deadline.extend(_SECONDS_PER_SHAPE)
        with about(case):
            ours = _Side(candidate, candidate.fitting_traces(case, Depth.BINARY))
            theirs = _Side(seed.recording, seed.contenders(case))
            timed = _time(gpu, case, ours, theirs, deadline)
            best = ours.best_choices(timed.candidate_traces_us), theirs.best_choices(timed.seed_traces_us)
            seed.note_winner(case, best[1])
            if ours.has_several_tuners or theirs.has_several_tuners:  # their best configs have not yet run together
                timed = _time(gpu, case, ours.under(case, best[0]), theirs.under(case, best[1]), deadline)
        shapes.append(ShapeTiming(str(case), timed.candidate_us, timed.seed_us))
        progress(len(shapes) / len(cases))
    ratio = statistics.geometric_mean(shape.candidate_us / shape.seed_us for shape in shapes)
    return Speed(ratio, gpu.greeting.target.device, gpu.greeting.triton, tuple(shapes))


def _time(gpu: Timer, case: Case, candidate: _Side, seed: _Side, deadline: Deadline) -> Timed:
    job = Job(job_inputs(case), candidate.traces, seed.traces, candidate.binaries | seed.binaries)
    with deadline.paused():  # the GPU may be busy with others, so each job has a limit of its own
        reply = gpu.run(job, deadline.seconds)
    if not isinstance(reply, Faulted):
        return reply
    if reply.reason is None:
        raise RuntimeError(reply.message)
    with about(case, None if reply.trace is None else candidate.traces[reply.trace]):
        raise Failure(reply.reason, reply.message)
