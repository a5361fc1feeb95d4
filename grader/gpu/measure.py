"""Measures a candidate against the seed over an op's timing shapes."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from triton_mutate.grader.data import draw, input_views
from triton_mutate.grader.deadline import Deadline
from triton_mutate.grader.examination import about
from triton_mutate.grader.gpu.device import Timer
from triton_mutate.grader.gpu.jobs import Binary, Faulted, Job, Timed
from triton_mutate.grader.record.protocol import Depth
from triton_mutate.grader.record.recording import Recording
from triton_mutate.grader.simulator.ir import Type
from triton_mutate.grader.simulator.replay import input_allocation
from triton_mutate.grader.trace import Kernel, Launch, Trace
from triton_mutate.grader.verdict import Failure, ShapeTiming, Speed
from triton_mutate.seeds import Case, Normal

_SECONDS_PER_SHAPE = 0.5
_TRITON_TYPES = {"f16": "fp16", "f32": "fp32", "f64": "fp64", "f8E4M3FN": "fp8e4nv", "f8E5M2": "fp8e5"}


def measure(
    gpu: Timer,
    cases: Sequence[Case],
    candidate: Recording,
    seed: Recording,
    deadline: Deadline,
    progress: Callable[[float], None],
) -> Speed:
    shapes = []
    seed.start_builds(_of_seed(seed, cases[0], fitted=False), Depth.BINARY)
    for case, _ in zip(candidate.ahead(cases), seed.ahead(cases), strict=True):
        deadline.extend(_SECONDS_PER_SHAPE)
        with about(case):
            sides = [
                (candidate, candidate.fitting_traces(case, depth=Depth.BINARY)),
                (seed, _of_seed(seed, case, fitted=True)),
            ]
            timed = _time(gpu, case, sides, deadline)
            if any(len(trace.choices) > 1 for _, traces in sides for trace in traces):  # several autotuners
                times = (timed.candidate_traces_us, timed.seed_traces_us)
                sides = [
                    (recording, recording.traces(case, _best_choices(traces, each)))
                    for (recording, traces), each in zip(sides, times, strict=True)
                ]
                timed = _time(gpu, case, sides, deadline)
        shapes.append(ShapeTiming(str(case), timed.candidate_us, timed.seed_us))
        progress(len(shapes) / len(cases))
    ratio = statistics.geometric_mean(shape.candidate_us / shape.seed_us for shape in shapes)
    return Speed(ratio, gpu.greeting.target.device, gpu.greeting.triton, tuple(shapes))


def _time(gpu: Timer, case: Case, sides: list[tuple[Recording, list[Trace]]], deadline: Deadline) -> Timed:
    binaries: dict[Kernel, Binary] = {}
    for recording, traces in sides:
        binaries |= binaries_of(recording, (launch for trace in traces for launch in trace.launches))
    with deadline.paused():  # the GPU may be busy with others, so each job has a limit of its own
        reply = gpu.run(Job(job_inputs(case), sides[0][1], sides[1][1], binaries), deadline.seconds)
    if not isinstance(reply, Faulted):
        return reply
    if reply.reason is None:
        raise RuntimeError(reply.message)
    with about(case, None if reply.trace is None else sides[0][1][reply.trace]):
        raise Failure(reply.reason, reply.message)


def _of_seed(seed: Recording, case: Case, fitted: bool) -> list[Trace]:
    try:
        return seed.fitting_traces(case, depth=Depth.BINARY) if fitted else seed.traces(case)
    except Failure as failure:
        raise RuntimeError(f"the seed does not run on this GPU: {failure.message}") from None


def _best_choices(traces: list[Trace], times: list[float]) -> tuple[int, ...]:
    """Each autotuner's best config. A trace changes the config of one autotuner: the last that it names."""
    best = [(times[0], 0)] * max(len(trace.choices) for trace in traces)
    for trace, each in zip(traces, times, strict=True):
        if trace.choices:
            best[len(trace.choices) - 1] = min(best[len(trace.choices) - 1], (each, trace.choices[-1]))
    return tuple(choice for _, choice in best)


def job_inputs(case: Case) -> tuple[Any, ...]:
    """The GPU draws normal values itself. It gets any others as the bytes of their storage."""
    rng = np.random.default_rng(0)
    return tuple(
        (
            view,
            tensor.values if isinstance(tensor.values, Normal) else input_allocation("", view, draw(tensor, rng)).data,
        )
        for tensor, view in zip(case.tensors.values(), input_views(case), strict=True)
    )


def binaries_of(recording: Recording, launches: Iterable[Launch]) -> dict[Kernel, Binary]:
    binaries = {}
    for launch in {each.kernel: each for each in launches}.values():
        built = recording.build(launch, depth=Depth.BINARY)
        signature = _signature(recording.executable(launch).module.entry.parameters)
        binaries[launch.kernel] = Binary(built.metadata, built.cubin, signature)
    return binaries


def _signature(parameters: list[Type]) -> tuple[str, ...]:
    """The parameters' types as Triton's launcher names them. They come from the verified IR, not from the trace."""
    names, rest = [], list(parameters)
    while rest:
        kind = rest.pop(0)
        element = _TRITON_TYPES.get(kind.element, kind.element)
        if kind.descriptor:
            names.append(f"tensordesc<{element}{list(kind.shape)}>")
            del rest[: 2 * len(kind.shape)]
        else:
            names.append("*i8" if kind.pointer else element)
    return tuple(names)
