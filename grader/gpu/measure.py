"""Measures a candidate against the seed over an op's timing shapes."""

import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from triton_mutate.capture.trace import Kernel, Trace
from triton_mutate.grader.gpu.device import Timer
from triton_mutate.grader.gpu.jobs import Binary, Faulted, Timed, TimingJob, TimingPair
from triton_mutate.grader.gpu.packing import binaries_of, job_inputs
from triton_mutate.grader.gpu.seed import Choices, Seed
from triton_mutate.grader.gpu.slack import slack_of
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.protocol import Depth
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.stops import about
from triton_mutate.grader.verdict import Failure, ShapeTiming, Speed
from triton_mutate.seeds import Case, Op
from triton_mutate.seeds.harvested.cases import LaunchCase
from triton_mutate.seeds.harvested.folder import Leeway

_SECONDS_PER_SHAPE = 0.5
_SHAPES_AT_ONCE = 16  # a trip to the GPU's process takes about as long as timing a shape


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
        """Each autotuner's best config. After the first trace, those that change one name it last."""
        if not self.has_several_tuners:
            return self.traces[times.index(min(times))].choices
        best = [(times[0], 0)] * max(len(trace.choices) for trace in self.traces)
        for trace, time in zip(self.traces[1:], times[1:], strict=True):
            if not any(trace.choices[:-1]):
                best[len(trace.choices) - 1] = min(best[len(trace.choices) - 1], (time, trace.choices[-1]))
        return tuple(choice for _, choice in best)

    def at_best(self, case: Case, times: list[float]) -> "_Side":
        return _Side(self.recording, self.recording.traces(case, self.best_choices(times)))


@dataclass(frozen=True)
class _Pair:
    case: Case
    candidate: _Side
    seed: _Side
    slack: tuple[float, ...]


def measure(
    gpu: Timer,
    op: Op,
    cases: Sequence[Case],
    candidate: Recording,
    seed: Seed,
    deadline: Deadline,
    progress: Callable[[float], None],
) -> Speed:
    def pairs() -> Iterator[_Pair]:
        for case, _ in zip(candidate.ahead(cases), seed.recording.ahead(cases), strict=True):
            deadline.extend(_SECONDS_PER_SHAPE)
            with about(case):
                ours = _Side(candidate, candidate.fitting_traces(case, Depth.BINARY))
            slack = () if _leeway(case) else slack_of(op, case)
            yield _Pair(case, ours, _Side(seed.recording, seed.contenders(case)), slack)

    seed.start_builds(cases[0])
    shapes: list[ShapeTiming] = []
    coming = pairs()
    while some := list(itertools.islice(coming, _SHAPES_AT_ONCE)):
        for pair, rough in zip(some, _time(gpu, some, deadline), strict=True):
            timed = _under_best_configs(gpu, pair, rough, deadline)
            seed.note_winner(pair.case, pair.seed.best_choices(rough.seed_traces_us))
            shapes.append(ShapeTiming(str(pair.case), timed.candidate_us, timed.seed_us))
        progress(len(shapes) / len(cases))
    ratio = statistics.geometric_mean(shape.candidate_us / shape.seed_us for shape in shapes)
    return Speed(ratio, gpu.greeting.target.device, gpu.greeting.triton, tuple(shapes))


def _under_best_configs(gpu: Timer, pair: _Pair, timed: Timed, deadline: Deadline) -> Timed:
    """Where a side has several autotuners, their best configs have not yet run together."""
    if not (pair.candidate.has_several_tuners or pair.seed.has_several_tuners):
        return timed
    with about(pair.case):
        candidate = pair.candidate.at_best(pair.case, timed.candidate_traces_us)
    seed = pair.seed.at_best(pair.case, timed.seed_traces_us)
    return _time(gpu, [replace(pair, candidate=candidate, seed=seed)], deadline)[0]


def _leeway(case: Case) -> Leeway | None:
    return case.leeway if isinstance(case, LaunchCase) else None


def _time(gpu: Timer, pairs: list[_Pair], deadline: Deadline) -> list[Timed]:
    binaries: dict[Kernel, Binary] = {}
    for pair in pairs:
        with about(pair.case):
            binaries |= pair.candidate.binaries | pair.seed.binaries
    job = TimingJob(
        [
            TimingPair(job_inputs(pair.case), pair.candidate.traces, pair.seed.traces, _leeway(pair.case), pair.slack)
            for pair in pairs
        ],
        binaries,
    )
    with deadline.paused():  # the GPU may be busy with others, so each pair has a limit of its own
        replies = gpu.run(job, deadline.seconds)
    pair, last = pairs[len(replies) - 1], replies[-1]
    if not isinstance(last, Faulted):
        return replies
    if last.reason is None:
        raise RuntimeError(last.message)
    with about(pair.case, None if last.trace is None else pair.candidate.traces[last.trace]):
        raise Failure(last.reason, last.message)
