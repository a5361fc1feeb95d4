"""Checks a candidate's values against the seed's on the GPU, and times the two in alternation.

A timed sample is one CUDA graph, so it holds no Python. It starts with a cold L2 cache and poisoned outputs, and both
sides use the same addresses. A short kernel is repeated within the graph, each time on buffers of its own.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
import torch

from triton_mutate.capture.trace import Kernel, Trace
from triton_mutate.grader.gpu.jobs import Binary, Faulted, Timed, TimingJob, TimingPair
from triton_mutate.grader.gpu.replay import POISON, new_buffer, prepare
from triton_mutate.grader.verdict import Reason
from triton_mutate.seeds.harvested.folder import Leeway

_SAMPLE_US = 150
_MOST_REPEATS = 16
_TUNING_SAMPLES = 5
_SAMPLES_AT_ONCE, _MOST_SAMPLES = 8, 32  # of each side
_WANTED_ERROR = 0.004
_ALIGNMENT = 512


def run_job(job: TimingJob) -> Iterator[Timed | Faulted]:
    for pair in job.pairs:
        yield (reply := _time_pair(pair, job.binaries))
        if isinstance(reply, Faulted):
            return


def _time_pair(pair: TimingPair, binaries: dict[Kernel, Binary]) -> Timed | Faulted:
    bench = _Bench(pair, binaries)
    if fault := bench.check_values():
        return fault
    rough = sample([bench.graph(pair.seed[0], 1)], 3, bench.reset)[0]
    repeats = max(1, min(int(_SAMPLE_US / rough), _MOST_REPEATS))
    bench.grow(repeats)
    sides = [[bench.graph(trace, repeats) for trace in traces] for traces in (pair.candidate, pair.seed)]
    tunings = [sample(graphs, _TUNING_SAMPLES, bench.reset) if len(graphs) > 1 else [0.0] for graphs in sides]
    best = [graphs[times.index(min(times))] for graphs, times in zip(sides, tunings, strict=True)]
    candidate, seed = (median / repeats for median in _compare(best, bench.reset))
    return Timed(candidate, seed, *tunings)


def capture(run: Callable[[], object]) -> torch.cuda.CUDAGraph:
    run()
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    run()
    graph.capture_end()
    return graph


def sample(graphs: list[torch.cuda.CUDAGraph], count: int, reset: Callable[[], None] = lambda: None) -> list[float]:
    """The median time of each graph in microseconds."""
    return np.median(_times(graphs, count, reset), axis=1).tolist()


def _compare(graphs: list[torch.cuda.CUDAGraph], reset: Callable[[], None]) -> list[float]:
    """The same, from as many samples as it takes to be sure of each median."""
    times = np.empty((len(graphs), 0))
    while True:
        times = np.hstack([times, _times(graphs, _SAMPLES_AT_ONCE, reset)])
        low, median, high = np.percentile(times, [25, 50, 75], axis=1)
        error = (high - low) / math.sqrt(times.shape[1])  # about the median's standard error
        if (error <= _WANTED_ERROR * median).all() or times.shape[1] >= _MOST_SAMPLES:
            return median.tolist()


def _times(graphs: list[torch.cuda.CUDAGraph], count: int, reset: Callable[[], None]) -> np.ndarray:
    """A row of samples for each graph, going through them forwards and backwards in turn."""
    events: list[list[tuple[torch.cuda.Event, torch.cuda.Event]]] = [[] for _ in graphs]
    stream = torch.cuda.current_stream()
    for turn in range(count):
        for index in range(len(graphs))[:: -1 if turn % 2 else 1]:
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            reset()
            _cache_sized().zero_()
            start.record(stream)
            graphs[index].replay()
            end.record(stream)
            events[index].append((start, end))
    stream.synchronize()
    return 1000 * np.array([[start.elapsed_time(end) for start, end in pairs] for pairs in events])


@cache
def _cache_sized() -> torch.Tensor:
    return torch.empty(2**26, dtype=torch.int32, device="cuda")


class _Bench:
    def __init__(self, pair: TimingPair, binaries: dict[Kernel, Binary]) -> None:
        self._pair, self._binaries = pair, binaries
        self._inputs = [[new_buffer(view.end) for view, _ in pair.inputs]]
        traces = (*pair.candidate, *pair.seed)
        self._room = max(
            sum(_padded(buffer.nbytes) for buffer in trace.calls[1].buffers[len(pair.inputs) :]) for trace in traces
        )
        self._arena = new_buffer(self._room)
        self._keeps_state = any(buffer.kept is not None for trace in traces for buffer in trace.calls[1].buffers)
        self._alive: list[object] = []  # a graph does not own the tensors that it uses

    def grow(self, repeats: int) -> None:
        self._inputs += [[tensor.clone() for tensor in self._inputs[0]] for _ in range(repeats - 1)]
        self._arena = new_buffer(self._room * repeats)

    def reset(self) -> None:
        self._arena.fill_(POISON)
        if self._keeps_state:  # so that a kernel gains nothing by remembering its last inputs
            self._draw(None)

    def check_values(self) -> Faulted | None:
        self._draw(1)
        expected = [tensor.clone() for tensor in self._second_call(self._pair.seed[0], 0)()]
        given = [tensor.clone() for tensor in self._inputs[0]]
        for number, trace in enumerate(self._pair.candidate):
            self._draw(2)
            run = self._second_call(trace, 0)
            self._draw(1)
            self._arena.fill_(POISON)
            if message := describe_difference(run(), expected, self._pair.leeway, self._pair.slack):
                return Faulted(Reason.WRONG_VALUES, message, number)
            if not all(map(torch.equal, given, self._inputs[0])):
                return Faulted(Reason.INPUT_MODIFIED, "on the GPU, an input was changed", number)
        return None

    def graph(self, trace: Trace, repeats: int) -> torch.cuda.CUDAGraph:
        runs = [self._second_call(trace, copy) for copy in range(repeats)]
        self._alive.append(runs)
        return capture(lambda: [run() for run in runs])

    def _second_call(self, trace: Trace, copy: int) -> Callable[[], list[torch.Tensor]]:
        """The call after tuning. The first is run only if it leaves something behind for the second."""
        first, second = trace.calls[:2]
        inputs = self._inputs[copy]
        earlier: list[torch.Tensor] = []
        if any(buffer.kept is not None for buffer in second.buffers):
            earlier = [*inputs, *(new_buffer(buffer.nbytes) for buffer in first.buffers[len(inputs) :])]
            prepare(first, earlier, self._binaries)()
        buffers, offset = list(inputs), copy * self._room
        for buffer in second.buffers[len(inputs) :]:
            size = _padded(buffer.nbytes)
            buffers.append(self._arena[offset : offset + size] if buffer.kept is None else earlier[buffer.kept])
            offset += size
        return prepare(second, buffers, self._binaries)

    def _draw(self, seed: int | None) -> None:
        if seed is not None:
            torch.cuda.manual_seed(seed)
        for inputs in self._inputs:
            for buffer, (view, values) in zip(inputs, self._pair.inputs, strict=True):
                if isinstance(values, np.ndarray):
                    buffer[: values.size].copy_(torch.from_numpy(values))
                elif view.dtype.startswith("float8"):  # torch draws none of these
                    drawn = torch.normal(values.mean, values.std, buffer.shape, device="cuda")
                    buffer.view(getattr(torch, view.dtype)).copy_(drawn)
                else:
                    buffer.view(getattr(torch, view.dtype)).normal_(values.mean, values.std)


def _padded(nbytes: int) -> int:
    return -(-nbytes // _ALIGNMENT) * _ALIGNMENT


def describe_difference(
    outputs: list[torch.Tensor], expected: list[torch.Tensor], leeway: Leeway | None = None, slack: Sequence[float] = ()
) -> str | None:
    """What is wrong, if two correct kernels could not differ by this much. Precision is judged on the CPU."""
    if [(tensor.shape, tensor.dtype) for tensor in outputs] != [(tensor.shape, tensor.dtype) for tensor in expected]:
        return "the outputs have the wrong shapes or dtypes"
    for got, wanted, allowed in zip(outputs, expected, slack or [0] * len(outputs), strict=True):
        wrong = got != wanted
        if got.is_floating_point() and wrong.any():
            tolerance = 2 * torch.finfo(got.dtype).eps + 1e-4 + (leeway.error if leeway else allowed)
            got, wanted = torch.atleast_1d(got.float(), wanted.float())
            finite = wanted.nan_to_num(0, 0, 0)
            typical = finite.square().mean(-1, keepdim=True).sqrt()
            wrong = wrong & ~((got - wanted).abs() <= tolerance * (finite.abs() + typical + typical.mean()))
            wrong = wrong & wanted.isfinite() if leeway else wrong  # its values were made up, or it writes only some
        if (count := int(wrong.sum())) > (leeway.outliers * wrong.numel() if leeway else 0):
            first = tuple(map(int, np.unravel_index(int(wrong.flatten().byte().argmax()), wrong.shape)))
            return (
                f"on the GPU, the output is wrong in {count:,} of {wrong.numel():,} elements: "
                f"{list(first)} is {got[first].item():.8g}, and the seed gives {wanted[first].item():.8g}"
            )
    return None
