"""Profiles every step of a recorded call, with memory that is filled in only where an address may depend on it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from triton_mutate.base.views import ITEM_SIZES, Argument, Descriptor, View
from triton_mutate.capture.trace import Call, Copy, Data, Fill, Launch, Sum, describe_configs
from triton_mutate.grader.checks.host_steps import run_host_step
from triton_mutate.grader.checks.lazy_memory import History, LazyTensor
from triton_mutate.grader.checks.simulation import Simulation, blank_memory
from triton_mutate.grader.estimate.counts import Counts, count_launch
from triton_mutate.grader.estimate.profile import Binary, after, host_profile, launch_profile
from triton_mutate.grader.estimate.work import Profile, Shapes, Steps
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.protocol import CANDIDATE_FILE, Depth
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.stops import as_stop
from triton_mutate.ir.memory_effects import Use
from triton_mutate.search.drawing import input_views
from triton_mutate.seeds import Case
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.observer import MemoryAccess, Observer

_INDEX_DTYPES = ("bool", "int16", "int32", "int64", "uint16", "uint32", "uint64")
_MOST_BYTES = 2**23  # of integers, that a host step is carried out for


def profile_cases(recording: Recording, cases: Sequence[Case], deadline: Deadline) -> Shapes:
    """Of the call after tuning. Raises a `Stop`. The programs are counted while the compiler works."""
    simulation = Simulation(recording, deadline)
    inputs = {case.key: _indices(case) for case in cases}
    counted: dict[tuple[str, Call], dict[int, Counts]] = {}

    def counts_of(case: Case, call: Call) -> dict[int, Counts]:
        if (case.key, call) not in counted:
            counted[case.key, call] = _count_call(simulation, case, inputs[case.key], call)
        return counted[case.key, call]

    def calls() -> Iterator[tuple[Case, Call]]:
        return ((case, trace.calls[1]) for case in recording.ahead(cases) for trace in recording.traces(case))

    for _, call in calls():
        for launch in call.launches:
            recording.start_build(launch, Depth.BINARY)
    for case, call in calls():
        counts_of(case, call)
    for _, call in calls():
        for launch in call.launches:
            recording.start_disassembly(launch)
    shapes = []
    for case in cases:
        traces = recording.traces(case)
        while recording.find_over_limit([one for trace in traces for one in trace.calls[1].launches], Depth.BINARY):
            traces = recording.traces(case)
        found = [_profiles(recording, trace.calls[1], counts_of(case, trace.calls[1]), deadline) for trace in traces]
        shapes.append(
            [Steps(describe_configs(trace.configs), steps) for trace, steps in zip(traces, found, strict=True)]
        )
    return shapes


def extents_of(arguments: Sequence[Argument]) -> dict[int, int]:
    """The bytes from the first to the last element that the arguments hold of each buffer."""
    spans: dict[int, list[int]] = {}
    for argument in arguments:
        view = argument.base if isinstance(argument, Descriptor) else argument
        if isinstance(view, View):
            spans.setdefault(view.buffer, []).extend((view.offset * ITEM_SIZES[view.dtype], view.end))
    return {buffer: max(ends) - min(ends) for buffer, ends in spans.items()}


def _indices(case: Case) -> dict[int, History]:
    rng = np.random.default_rng(0)
    pairs = zip(case.tensors.values(), input_views(case), strict=True)
    return {view.buffer: LazyTensor(tensor, view, rng).history for tensor, view in pairs if view.dtype in _INDEX_DTYPES}


class _Indices(Observer):
    """Fills in the integer inputs as they are read. All floats are zero."""

    def __init__(self, histories: dict[Allocation, History]) -> None:
        self._histories = histories

    def before_access(self, access: MemoryAccess) -> None:
        history = self._histories.get(access.allocation)
        if history and access.dtype.itemsize == history.dtype.itemsize:
            self.fill(access.allocation, access.active.elements().reshape(-1))

    def fill(self, allocation: Allocation, offsets: np.ndarray) -> None:
        if history := self._histories.get(allocation):
            allocation.typed(history.dtype)[offsets] = history.read(offsets)[0]


def _count_call(simulation: Simulation, case: Case, inputs: dict[int, History], call: Call) -> dict[int, Counts]:
    """By the number of the step."""
    memory = blank_memory(call, (("", view) for view in input_views(case)))
    indices = _Indices({memory[buffer]: history for buffer, history in inputs.items()})
    found = {}
    for number, step in enumerate(call.steps):
        if not isinstance(step, Launch):
            sources = [step.source] if isinstance(step, Copy | Sum) else []
            if all(view.dtype in _INDEX_DTYPES and view.end <= _MOST_BYTES for view in (step.target, *sources)):
                for view in sources:
                    indices.fill(memory[view.buffer], np.arange(view.end // ITEM_SIZES[view.dtype]))
                run_host_step(step, memory)
        elif 0 not in step.grid:
            run, options = partial(simulation.launch, step, memory), RunOptions(observers=[indices])
            with as_stop():
                found[number] = count_launch(simulation.executable(step), step.grid, memory.index, run, options)
            found[number].extents = extents_of(step.arguments)
    return found


def _profiles(recording: Recording, call: Call, counts: dict[int, Counts], deadline: Deadline) -> list[Profile]:
    profiles: list[Profile] = []
    for number, step in enumerate(call.steps):
        deadline.check("the estimate")
        if number in counts and isinstance(step, Launch):
            built, code = recording.build(step, Depth.BINARY), recording.disassembly(step)
            binary = Binary(step.kernel.options, built.shared_memory, code.sass, code.usage)
            profile = launch_profile(counts[number], binary, (CANDIDATE_FILE, step.line))
        elif isinstance(step, Fill | Data | Copy | Sum) and step.target.numel:
            line = step.line if isinstance(step, Copy | Sum) else call.buffers[step.target.buffer].line
            profile = host_profile(step, (CANDIDATE_FILE, line))
            if isinstance(step, Fill):
                profile = replace(profile, is_overwritten=_is_overwritten(step, number, counts))
        else:
            continue
        profiles.append(after(profile, profiles[-1]) if profiles else profile)
    return profiles


def _is_overwritten(fill: Fill, position: int, counts: dict[int, Counts]) -> bool:
    """Whether launches store about as much as was filled, and none of them reads it."""
    buffer, stored = fill.target.buffer, 0.0
    for launch in (launch for number, launch in counts.items() if number > position):
        for traffic in (traffic for traffic in launch.traffic if traffic.buffer == buffer):
            if traffic.use is not Use.WRITE and not stored:
                return False
            stored += traffic.nbytes * launch.programs * (traffic.use is Use.WRITE)
    return stored >= 0.9 * fill.target.numel * ITEM_SIZES[fill.target.dtype]
