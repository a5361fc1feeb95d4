"""Opens the debugger on a candidate. Its Python stays in the sandbox: all that is shown comes from its trace."""

import contextlib
import re
from dataclasses import dataclass, replace

import numpy as np

from triton_mutate.base.errors import CannotSimulate
from triton_mutate.base.text import printable
from triton_mutate.base.views import ITEM_SIZES, View
from triton_mutate.capture import trace
from triton_mutate.capture.hardware import hardware_of
from triton_mutate.debugger.launches import HostStep, Launch, Run, named_views, writable_copy
from triton_mutate.debugger.printing import Printer, has_prints
from triton_mutate.debugger.questions import Fault
from triton_mutate.debugger.session import Debugger
from triton_mutate.debugger.tensors import Tensor
from triton_mutate.debugger.why import Source
from triton_mutate.grader.checks.host_steps import run_host_step
from triton_mutate.grader.checks.simulation import allocate
from triton_mutate.grader.feedback.patterns import Cell
from triton_mutate.grader.feedback.reruns import MOST_ELEMENTS, Attempt, Reruns, if_possible
from triton_mutate.grader.sandbox.fixed_launches import FixedCall
from triton_mutate.grader.sandbox.protocol import CANDIDATE_FILE
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.verdict import Failure, Reason, Stop
from triton_mutate.ir.marks import Marking
from triton_mutate.search.drawing import input_views
from triton_mutate.seeds import Case
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.views import input_allocation

_PRINTS_OF_A_LINE, _PRINTED_LANES = 8, 64
_PRINTED_LINES, _PRINTED_COLUMNS = 60, 200


@dataclass(frozen=True)
class Debugging:
    debugger: Debugger | None = None
    other: Debugger | None = None  # of the source that it was to be set against
    problem: str = ""  # why one of them is missing
    printed: tuple[str, ...] = ()


def open_debugger(reruns: Reruns, against: Recording | None = None) -> Debugging:
    """On the smallest failing case. If the kernels were not found at fault, on the failing case or a small one."""
    with reruns.recording.afresh(Marking.STATEMENTS) as marked:
        try:
            if reruns.is_on_data and not reruns.fits:
                found = Debugging(_at_large_fault(reruns, marked))
                return replace(found, problem="the failing case is too large to compare on" * bool(against))
            attempt = reruns.smallest or reruns.attempt(reruns.small_case)
            debugger = _debugger(reruns, attempt, marked)
            debugger.fault = _fault(reruns, attempt, debugger.run)
            debugger.printed = printed = _printed(marked.printed, debugger.run)
        except (Stop, CannotSimulate) as stop:
            return Debugging(problem=stop.message, printed=_printed(marked.printed, Run()))
    if against is None:
        return Debugging(debugger, printed=printed)
    with against.afresh(Marking.STATEMENTS) as marked:
        try:
            return Debugging(debugger, _debugger(reruns, attempt, marked), printed=printed)
        except (Stop, CannotSimulate) as stop:
            return Debugging(debugger, problem=f"line {stop.line}: " * bool(stop.line) + stop.message, printed=printed)


def nan_origin(reruns: Reruns) -> str | None:
    """Where a NaN or an infinity among the wrong values was made."""
    with if_possible():
        if reruns.failure and not reruns.failure.is_finite and reruns.original:
            origin = _debugger(reruns, reruns.original).nan_origin()
            return origin.describe() if origin else None
    return None


def printed_by(reruns: Reruns, attempt: Attempt | None) -> tuple[str, ...]:
    """What the launcher and its kernels print on this attempt, or on a case on which the launcher itself fails."""
    case = attempt.case if attempt else reruns.case
    if case is None or b"print" not in reruns.recording.source:
        return ()
    with reruns.recording.afresh(Marking.REQUESTED) as recording, if_possible():
        call = reruns.call_of(case, recording)
        if attempt and any(has_prints(recording.executable(launch).module) for launch in call.launches):
            return _printed(recording.printed, _run_of(call, case, attempt.problem.inputs, attempt.seed, recording)[0])
    return _printed(recording.printed, Run())


def _printed(by_launcher: str, run: Run) -> tuple[str, ...]:
    texts = [by_launcher]
    for launch in (launch for launch in run.launches if has_prints(launch.kernel.module)):
        if len(texts) <= _PRINTED_LINES:
            launch.watch(printer := Printer(texts.append, _PRINTS_OF_A_LINE, _PRINTED_LANES))
            printer.finish()
    lines = [printable(line) for text in texts for line in text.splitlines()]
    kept = [line if len(line) <= _PRINTED_COLUMNS else f"{line[:_PRINTED_COLUMNS]}..." for line in lines]
    return (*kept[:_PRINTED_LINES], *["... (cut short)"] * (len(kept) > _PRINTED_LINES))


def _source_of(recording: Recording) -> Source:
    """A trace may name any file, and none but the candidate's own text is shown."""
    lines = re.split(r"\r\n|\r|\n", recording.source.decode("utf-8-sig", errors="replace"))
    return lambda file: lines if file == CANDIDATE_FILE else ()


def _debugger(reruns: Reruns, attempt: Attempt, marked: Recording | None = None) -> Debugger:
    recording, case = marked or reruns.recording, attempt.case
    call = reruns.call_of(case, marked) if marked else attempt.call
    run, outputs = _run_of(call, case, attempt.problem.inputs, attempt.seed, recording)
    surveyed, is_own = [], recording.source == reruns.recording.source
    with contextlib.suppress(Failure):
        surveyed = reruns.survey(attempt) if is_own else []
    for tensor, reference, output in zip(outputs, attempt.problem.references, surveyed, strict=False):
        tensor.expected, tensor.wrong = reference.value, output.marks != Cell.RIGHT
    is_imprecise = attempt.failure and attempt.failure.reason is Reason.IMPRECISE
    if is_imprecise and surveyed and not any(output.marks.any() for output in surveyed):  # only the norm is too large
        triples = zip(outputs, attempt.problem.references, surveyed, strict=False)
        tensor, reference, output = max(triples, key=lambda triple: triple[1].excess(triple[2].values))
        errors = np.abs(output.values.astype(np.float64) - reference.value)
        tensor.wrong = errors == errors.max()
    about = {"case": str(case), "failure": attempt.failure.message if attempt.failure and is_own else None}
    return Debugger(run, _source_of(recording), str(case), outputs, about=about)


def _fault(reruns: Reruns, attempt: Attempt, run: Run) -> Fault | None:
    """The marks do not change which launches there are, so the one at fault is found by counting."""
    if not attempt.failure or not (finding := attempt.failure.finding):
        return None
    call, simulation = reruns.call_of(attempt.case), reruns.simulation(attempt.seed)
    memory, launches = allocate(call, attempt.problem.inputs), iter(run.launches)
    launch = run.launches[-1]
    with contextlib.suppress(Failure):
        for step in call.steps:
            if isinstance(step, trace.Launch):
                launch = next(launches, launch)
                if len(run.launches) > 1:
                    simulation.launch(step, memory, RunOptions())
            else:
                run_host_step(step, memory)
    return Fault(launch, finding, CANDIDATE_FILE, attempt.failure.line, attempt.failure.message)


def _at_large_fault(reruns: Reruns, marked: Recording) -> Debugger:
    """Only the program at fault runs, and on zeros. That is enough to follow an address that no value decides."""
    case, failure = reruns.case, reruns.failure
    assert case and failure
    if not failure.finding or not (lane := getattr(failure.finding, "lane", None)):
        raise CannotSimulate(f"it fails only on a case of more than {MOST_ELEMENTS:,} elements, which cannot be held")
    call = reruns.call_of(case, marked)
    at_fault = (
        step for step in call.launches if failure.line in (op.line for op in marked.executable(step).module.ops)
    )
    if (step := next(at_fault, None)) is None:
        raise CannotSimulate("the launch at fault was not found again")
    inputs = [input_allocation(name, view, None) for name, view in zip(case.tensors, input_views(case), strict=True)]
    memory = [given.data for given in allocate(call, inputs, sparse=True)]
    launch, run = _launch_of(step, _tensors(call, case, marked), memory, 0, marked), Run()
    launch.options = replace(launch.options, only=[launch.program_at(lane.program)])
    run.add(launch)
    fault = Fault(launch, failure.finding, CANDIDATE_FILE, failure.line, failure.message)
    title = f"{case}, with all its values taken as zeros"
    return Debugger(run, _source_of(marked), title, (), fault, about={"case": title, "failure": failure.message})


def _run_of(
    call: trace.Call, case: Case, inputs: list[Allocation], seed: int, recording: Recording
) -> tuple[Run, list[Tensor]]:
    """The call's steps up to any that a GPU would not survive, and its outputs."""
    tensors, run = _tensors(call, case, recording), Run()
    memory = [given.data for given in allocate(call, inputs)]
    for step in call.steps:
        if isinstance(step, trace.Launch):
            done: Launch | HostStep = _launch_of(step, tensors, memory, seed, recording)
        else:
            done = _host_step_of(step, tensors, memory)
        run.add(done)
        memory = [done.after.get(buffer, content) for buffer, content in enumerate(memory)]
        if isinstance(done, Launch) and done.outcome.stop:
            break
    run.keep({tensors[buffer]: content for buffer, content in enumerate(memory)})
    names = (_output_name(call, number) for number in range(len(call.outputs)))
    return run, [_seen_as(tensors[view.buffer], view, name) for view, name in zip(call.outputs, names, strict=False)]


def _launch_of(
    step: trace.Launch, tensors: dict[int, Tensor], memory: list[np.ndarray], seed: int, recording: Recording
) -> Launch:
    kernel = recording.executable(step)
    buffers = range(len(memory)) if kernel.makes_pointers else [view.buffer for view in trace.views(step)]
    own, before = {buffer: tensors[buffer] for buffer in buffers}, {buffer: memory[buffer] for buffer in buffers}
    options = RunOptions(hardware=hardware_of(step.kernel.options, recording.target), seed=seed)
    return Launch(kernel, step.grid, step.arguments, own, before, options, _place_of(step))


def _host_step_of(
    step: trace.Fill | trace.Data | trace.Copy | trace.Sum, tensors: dict[int, Tensor], memory: list[np.ndarray]
) -> HostStep:
    allocations = [Allocation("", content, 1) for content in memory]
    allocations[step.target.buffer].data = writable_copy(memory[step.target.buffer])
    run_host_step(step, allocations)
    own = {view.buffer: tensors[view.buffer] for view in trace.views(step)}
    before, after = {buffer: memory[buffer] for buffer in own}, {buffer: allocations[buffer].data for buffer in own}
    return HostStep(step.target, getattr(step, "source", None), own, before, after, _place_of(step))


def _place_of(step: trace.Step) -> tuple[str, int] | None:
    return (CANDIDATE_FILE, line) if (line := getattr(step, "line", None)) else None


def _output_name(call: trace.Call, number: int) -> str:
    if isinstance(call, FixedCall):
        return call.names[number]
    return "output" if len(call.outputs) == 1 else f"output{number}"


def _seen_as(tensor: Tensor, view: View, name: str) -> Tensor:
    return tensor if (tensor.view, tensor.name) == (view, name) else Tensor(name, view, base=tensor)


def _tensors(call: trace.Call, case: Case, recording: Recording) -> dict[int, Tensor]:
    """Inputs have the launcher's names for them, and scratch buffers the names of the kernel's parameters."""
    tensors = {view.buffer: Tensor(name, view) for name, view in zip(case.tensors, input_views(case), strict=True)}
    for tensor in tensors.values():
        if isinstance(call, FixedCall) and tensor.name in call.names:  # the kernel is given a copy of it
            tensor.name += "_before"
    for view in call.outputs:
        sharing = {
            _output_name(call, at): other for at, other in enumerate(call.outputs) if other.buffer == view.buffer
        }
        if len(sharing) > 1 or view.numel * ITEM_SIZES[view.dtype] == call.buffers[view.buffer].nbytes:
            tensors.setdefault(view.buffer, Tensor.covering(sharing, call.buffers[view.buffer].nbytes))
    for launch in call.launches:
        for buffer, views in named_views(recording.executable(launch), launch.arguments).items():
            named = {name.removesuffix("_ptr"): view for name, view in views.items()}
            tensors.setdefault(buffer, Tensor.covering(named, call.buffers[buffer].nbytes))
    for number, made in enumerate(call.buffers):
        size = made.nbytes // ITEM_SIZES[made.dtype]
        tensors.setdefault(number, Tensor(f"buffer{number}", View(number, made.dtype, 0, (size,), (1,))))
    taken: set[str] = set()
    for tensor in tensors.values():
        while tensor.name in taken:
            tensor.name += "'"
        taken.add(tensor.name)
    return tensors
