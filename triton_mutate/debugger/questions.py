"""Where a slice starts: at elements of a tensor, or at a fault. And which of its steps stands for each line."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from triton_mutate.debugger.launches import Launch, Run
from triton_mutate.debugger.slicing import FAR, Slice
from triton_mutate.debugger.tape import Access, Step, Tape, Variable
from triton_mutate.debugger.tensors import NOWHERE, Tensor
from triton_mutate.debugger.writers import Written, writers
from triton_mutate.ir.marks import Event
from triton_mutate.ir.memory_effects import Use
from triton_mutate.simulator.faults import BadElement, Finding, Lane, Race

_PROGRAMS_SEARCHED = 32


@dataclass(frozen=True)
class Fault:
    """What a check found, on the kernel as it was compiled with no marks."""

    launch: Launch
    finding: Finding
    file: str | None
    line: int | None
    message: str


@dataclass(frozen=True)
class Fact:
    """A variable or an access of one step, with the lane that matters to each question."""

    subject: Variable | Access
    lanes: np.ndarray


def slice_of_elements(run: Run, tensor: Tensor, elements: np.ndarray) -> tuple[Slice, np.ndarray]:
    """Also returns which of them were written. For the others, the slice is that of the stores that came nearest."""
    found, is_written = Slice(run, len(elements)), np.ones(len(elements), bool)
    for missed in found.from_memory(tensor, tensor.bytes_of(elements)):
        is_written &= ~missed.which
        _near_misses(found, run, missed.tensor, missed.bytes, missed.which)
    return found.finish(), is_written


def _near_misses(found: Slice, run: Run, tensor: Tensor, bytes: np.ndarray, missed: np.ndarray) -> None:
    users = [(step, buffer) for step, buffer in run.uses_of(tensor) if isinstance(step, Launch)]
    for launch, buffer in [(launch, buffer) for launch, buffer in users if buffer in launch.written][:1] or users[:1]:
        by_line: dict[int | None, list[Access]] = {}
        idle = []
        for tape in launch.tapes(_programs_near(run, launch, tensor, bytes[missed])):
            stores = [access for access in tape.accesses if access.use is not Use.READ and access.buffer == buffer]
            for access in stores:
                by_line.setdefault(access.line, []).append(access)
            idle += [] if stores else _turnings(tape)
        for step in {step.place: step for step in reversed(idle)}.values():
            found.from_step(step, missed)
        for stores in by_line.values():
            gaps, lanes = zip(*(_nearest_lanes(access, bytes) for access in stores), strict=True)
            best = np.argmin(gaps, 0)
            for number in np.unique(best[missed]):
                found.from_address(stores[number], np.where(missed & (best == number), lanes[number], NOWHERE))


def _turnings(tape: Tape) -> list[Step]:
    """Where a program may have gone past a store: each `if`, `return`, and loop that made no trip."""
    entered = {step.place for step in tape.steps if step.mark.event is Event.TRIP}
    events = (Event.CONDITION, Event.RETURN, Event.LOOP_END)
    return [step for step in tape.steps if step.mark.event in events and step.place not in entered]


def _programs_near(run: Run, launch: Launch, tensor: Tensor, bytes: np.ndarray) -> list[int]:
    if len(programs := launch.programs) <= _PROGRAMS_SEARCHED:
        return list(programs)
    steps = np.array([*tensor.view.strides, *(-stride for stride in tensor.view.strides)], int) * tensor.item_size
    around = writers(run, tensor, bytes[0] + steps)
    near = [writer.program for writer in around if isinstance(writer, Written) and writer.launch is launch]
    return [*near, programs[0], programs[-1]]


def _nearest_lanes(access: Access, bytes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each byte, how far the nearest lane points from it, and that lane. Of two, it is the one of lower number."""
    distinct, lanes = np.unique(access.bytes, return_index=True)
    above = distinct.searchsorted(bytes).clip(max=len(distinct) - 1)
    below = (above - 1).clip(0)
    nearest = np.where(np.abs(distinct[below] - bytes) <= np.abs(distinct[above] - bytes), below, above)
    return np.abs(distinct[nearest] - bytes) * len(access.bytes) + lanes[nearest], lanes[nearest]


def slices_of_fault(run: Run, fault: Fault) -> list[Slice]:
    """One for each access that has a part in it."""
    finding = fault.finding
    sides = [(getattr(finding, "lane", None), getattr(finding, "use", None), fault.line)]
    if isinstance(finding, Race):
        sides = [(side.lane, side.use, side.line or fault.line) for side in (finding.first, finding.second)]
    found = []
    for lane, use, line in sides:
        programs = [fault.launch.program_at(lane.program)] if lane else fault.launch.programs[:_PROGRAMS_SEARCHED]
        tapes, one = fault.launch.tapes(programs), Slice(run, 1)
        if culprit := lane and _culprit(tapes[0], finding, lane, use, line):
            one.from_address(culprit[0], np.array([culprit[1]]))
        elif steps := [step for tape in tapes for step in tape.steps if step.covers(line)]:
            one.from_step(min(steps, key=lambda step: (step.is_finished, step.is_minor)))
        found.append(one.finish())
    return found


def _culprit(tape: Tape, finding: Finding, lane: Lane, use: Use | None, line: int | None) -> tuple[Access, int] | None:
    """The access and the lane of a fault. A line may run many times, so its offset tells which."""
    candidates = []
    for access in (access for access in tape.accesses if access.line == line):
        shape, size = access.node.shape, len(access.active)
        fits = len(lane.index) == len(shape) and all(at < side for at, side in zip(lane.index, shape, strict=True))
        flat = int(np.ravel_multi_index(lane.index, shape)) if fits and shape else sum(lane.index[-1:]) % size
        tensor, is_it = tape.launch.tensors.get(access.buffer), False
        if tensor and isinstance(finding, BadElement | Race):
            offsets = (access.bytes // access.item_size, tensor.offsets(access.bytes, access.item_size))
            hits = access.active & ((offsets[0] == finding.offset) | (offsets[1] == finding.offset))
            is_it, flat = bool(hits.any()), flat if hits[flat] or not hits.any() else int(hits.argmax())
        candidates.append(
            (is_it, use is access.use, not (access.node.step and access.node.step.is_finished), access, flat)
        )
    return max(candidates, key=lambda candidate: candidate[:3])[3:] if candidates else None


def chosen_steps(found: Slice) -> Iterator[tuple[Step, np.ndarray]]:
    """In the order of the source, with the questions for which each stands for its statement: the nearest and last."""
    by_line: dict[tuple[str, str, int, int], list[Step]] = {}
    for step in sorted(found.steps, key=lambda step: (step.tape.launch.number, step.clock), reverse=True):
        if (found.steps[step].distance < FAR).any():
            by_line.setdefault((step.tape.launch.name, *step.place, step.mark.number), []).append(step)
    for steps in sorted(by_line.values(), key=_source_order):
        distances = np.array([found.steps[step].distance for step in steps])
        best = np.where(distances < FAR, distances + [[FAR // 2 * step.is_minor] for step in steps], 2 * FAR).argmin(0)
        for number in np.unique(best):
            if (which := (best == number) & (distances[number] < FAR)).any():
                yield steps[number], which


def _source_order(steps: list[Step]) -> tuple[int, int, int]:
    """By when the line first ran: a loop is in the order of the source, and a function comes where it is called."""
    step = steps[0]
    alike = (other for other in step.tape.steps if (other.place, other.mark.number) == (step.place, step.mark.number))
    first = next(other for other in alike if not other.is_minor or other is step)
    return step.tape.launch.number, first.number, step.mark.line


def facts_of(found: Slice, step: Step) -> list[Fact]:
    accesses = [access for access in step.accesses if access.node in found.needs]
    facts = [Fact(access, found.needs[access.node].lanes(access.node)) for access in accesses]
    variables = found.leaks.get(step, {}) | found.steps[step].lanes
    return facts + [Fact(variable, lanes) for variable, lanes in variables.items()]
