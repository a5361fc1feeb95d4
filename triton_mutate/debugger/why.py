"""Why an element has its value, or why a fault came about: a few lines of source, each with the values that matter."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from triton_mutate.debugger.launches import Launch, Run
from triton_mutate.debugger.questions import Fact, Fault, chosen_steps, facts_of, slice_of_elements, slices_of_fault
from triton_mutate.debugger.slicing import FAR, Slice
from triton_mutate.debugger.sources import FIRST, LAST
from triton_mutate.debugger.tape import Access, Step, Variable
from triton_mutate.debugger.tensors import NOWHERE, Tensor, coordinates, subscripted
from triton_mutate.debugger.tiles import VERBS, number_text, plain, tile_of
from triton_mutate.debugger.writers import Written, writers
from triton_mutate.ir.marks import Event

Source = Callable[[str], Sequence[str]]  # a file's lines, or none if they are not to be shown


@dataclass(frozen=True)
class Shown:
    """One value on one line."""

    name: str  # of a variable, or what an access does
    lane: tuple[int, ...]
    value: Any
    text: str
    masked: bool = False


@dataclass(frozen=True)
class Line:
    file: str
    line: int
    last_line: int
    code: str
    values: tuple[Shown, ...]
    step: Step | None = None  # None for a line of the launcher

    def to_json(self) -> dict[str, Any]:
        step = self.step
        where = step and {"kernel": step.tape.launch.name, "program": step.tape.ids, "trips": step.trips}
        own = {name: value for name, value in vars(self).items() if name != "step"}
        return own | {"values": [vars(shown) for shown in self.values]} | (where or {})


@dataclass(frozen=True)
class Why:
    summary: str
    lines: tuple[Line, ...]
    arguments: dict[str, dict[str, Any]] = field(default_factory=dict)  # the scalars that count, by kernel
    inputs: tuple[str, ...] = ()  # boxes that hold the elements that it was computed from
    notes: tuple[str, ...] = ()
    element: dict[str, Any] | None = None  # its tensor, index, value and expected value

    @property
    def last_step(self) -> Step | None:
        """The store, or the step at fault."""
        steps = [line.step for line in self.lines if line.step]
        return max(steps, key=lambda step: (step.tape.launch.number, step.clock), default=None)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"lines": [line.to_json() for line in self.lines]}


def why_element(run: Run, source: Source, tensor: Tensor, element: int) -> Why:
    found, (is_written,) = slice_of_elements(run, tensor, np.array([element]))
    index = tensor.index_of(element)
    value = tensor.array(run.content(tensor))[index]
    expected = None if tensor.expected is None else tensor.expected[index]
    written = list(writers(run, tensor, tensor.bytes_of(np.array([element]))))
    name, notes = subscripted(tensor.name, index), []
    summary = f"{name} is {number_text(value)}" if written else f"nothing writes {name}"
    if not written and expected is None:  # in a script, torch may have
        summary = f"no kernel wrote the {number_text(value)} in {name}"
    if expected is not None:
        is_right = tensor.wrong is not None and not tensor.wrong[index]
        summary += (
            f"{', which is right: the reference has' if is_right else ', and it should be'} {number_text(expected)}"
        )
    if not is_written:
        filled = "No kernel writes it: it holds what the launcher left there. " * bool(written)
        notes.append(
            f"{filled}These lines make the address of the store that comes nearest."
            if any(node.access for node in found.needs)
            else f"{filled}No program comes to a store."
        )
    if len(adding := [one for one in written if isinstance(one, Written)]) > 1:
        notes.append(f"It is the work of {len(adding)} or more atomics; these lines are those of the last.")
    facts = {"tensor": tensor.name, "index": index, "value": plain(value) if written else None}
    facts["expected"] = None if expected is None else plain(expected)
    return _why(summary, [found], source, notes, _inputs(found) if is_written else (), facts)


def why_fault(run: Run, source: Source, fault: Fault) -> Why:
    return _why(fault.message, slices_of_fault(run, fault), source, [], (), None)


def _why(
    summary: str,
    slices: Sequence[Slice],
    source: Source,
    notes: list[str],
    inputs: Sequence[str],
    element: dict[str, Any] | None,
) -> Why:
    arguments: dict[str, dict[str, Any]] = {}
    lines: list[Line] = []
    for found in slices:
        own = _host_lines(found, source)
        for step, _ in chosen_steps(found):
            facts = [fact for fact in facts_of(found, step) if fact.lanes[0] != NOWHERE]
            if step.mark.event is not Event.ENTER:
                own.append((step.tape.launch.number, _line(step, facts, source)))
            elif not step.number:
                arguments.setdefault(step.tape.launch.name, {}).update(_scalars(facts))
        tapes = list(dict.fromkeys(line.step.tape for _, line in own if line.step))
        own.sort(key=lambda pair: (pair[0], tapes.index(pair[1].step.tape) if pair[1].step else 0))
        known = {(line.file, line.line, line.values) for line in lines}
        lines += [line for _, line in own if (line.file, line.line, line.values) not in known]
    lines = [_joined(list(group)) for _, group in itertools.groupby(lines, _row_of)]
    if any(found.is_partial for found in slices):
        notes.append("Some of what it depends on is left out: there is too much to record.")
    return Why(summary, tuple(lines), arguments, tuple(inputs), tuple(notes), element)


def _row_of(line: Line) -> tuple[object, ...]:
    return line.file, line.line, line.step and line.step.tape


def _joined(statements: list[Line]) -> Line:
    """Those that share a line."""
    return replace(statements[-1], values=tuple(shown for line in statements for shown in line.values))


def code_at(source: Source, file: str, first: int, last: int | None = None) -> str:
    return " ".join(line.strip() for line in source(file)[max(first - 1, 0) : last or first])


def _line(step: Step, facts: list[Fact], source: Source) -> Line:
    mark = step.mark
    shown = [_shown(fact.subject, int(fact.lanes[0])) for fact in facts]
    if (
        len(shown) == 2
        and shown[0].name == "reads"
        and (shown[0].value, shown[0].lane) == (shown[1].value, shown[1].lane)
    ):
        shown = shown[:1]  # a variable that is only what was loaded
    return Line(*step.place, mark.last_line, code_at(source, *step.place, mark.last_line), tuple(shown), step)


def _shown(subject: Variable | Access, lane: int) -> Shown:
    if isinstance(subject, Access):
        return _shown_access(subject, lane)
    tile = tile_of(subject)
    index = tuple(map(int, np.unravel_index(lane, tile.values.shape)))
    masked = tile.masked is not None and bool(tile.masked[index])
    text = f"{subscripted(tile.name, index)} = {tile.text_at(index)}{' (masked)' * masked}"
    return Shown(tile.name, index, plain(tile.values[index]), text.removeprefix("(condition) = "), masked)


def _shown_access(access: Access, lane: int) -> Shown:
    node, verb = access.node, VERBS[access.use]
    index = tuple(map(int, np.unravel_index(lane, node.shape)))
    tensor, byte, is_active = node.tape.launch.tensors.get(access.buffer), int(access.bytes[lane]), access.active[lane]
    place = tensor.place(byte) if tensor else "no tensor"
    carrier = access.stored or node
    value = None if carrier.value is None else carrier.array[index]
    subject = f"lane {list(index)} " * bool(index)
    if not is_active:
        would = "" if access.is_by_descriptor else f", and would {verb[:-1]} {place}"
        text = f"{subject}is masked{would}" + (f"; it gives {number_text(value)}" if access.reads else "")
    elif not tensor or tensor.elements_at(np.array([byte]))[0] == NOWHERE:
        text, value = f"{subject}{verb} {place}, which is outside the tensor", None
    else:
        sign = " with" if verb == "updates" else " ="
        text = f"{subject}{verb} {place}" + (f"{sign} {number_text(value)}" if value is not None else "")
    return Shown(verb, index, None if value is None else plain(value), text, not is_active)


def _scalars(facts: list[Fact]) -> dict[str, Any]:
    tiles = (tile_of(fact.subject) for fact in facts if isinstance(fact.subject, Variable))
    return {tile.name: plain(tile.values) for tile in tiles if not tile.tensor and not tile.values.ndim}


def _host_lines(found: Slice, source: Source) -> list[tuple[int, Line]]:
    lines = []
    for link in found.host:
        step = link.step
        if step.place and step.source:
            target = step.tensors[step.target.buffer].place(int(link.targets[0]))
            origin = step.tensors[step.source.buffer].place(int(link.sources[0]))
            verb = "copies" if step.source.shape == step.target.shape else "adds up"
            text = f"torch {verb} {origin}{' and others' * (verb != 'copies')} into {target}"
            values = (Shown(verb, (), None, text),)
            lines.append((step.number, Line(*step.place, step.place[1], code_at(source, *step.place), values)))
    return list({line.line: (number, line) for number, line in reversed(lines)}.values())


def _inputs(found: Slice) -> list[str]:
    """For each tensor that was read, the box around the elements that count."""
    read: dict[Tensor, list[np.ndarray]] = {}
    masked = 0
    for node, need in found.needs.items():
        access, launch = node.access, node.tape.launch
        if access and access.reads and need.distance[0] < FAR and (tensor := launch.tensors.get(access.buffer)):
            box = tuple(map(slice, need.box[FIRST, :, 0], need.box[LAST, :, 0] + 1))
            active, bytes = (np.asarray(lanes.reshape(node.shape)[box]) for lanes in (access.active, access.bytes))
            elements = tensor.elements_at(bytes[active])
            read.setdefault(tensor, []).append(elements[elements != NOWHERE])
            masked += int(np.count_nonzero(~active))
    boxes = []
    for tensor, parts in sorted(read.items(), key=lambda pair: pair[0].view.buffer):
        if (elements := np.concatenate(parts)).size:
            ends = ((along.min(), along.max()) for along in coordinates(elements, tensor.view.shape))
            boxes.append(subscripted(tensor.name, tuple(f"{a}" if a == b else f"{a}:{b + 1}" for a, b in ends)))
    return boxes + [f"{masked:,} masked lane{'s' * (masked > 1)}"] * bool(masked)


def launch_text(launch: Launch) -> str:
    return f"{launch.name}[{', '.join(map(str, launch.grid[: 3 if launch.grid[2] > 1 else 1 + (launch.grid[1] > 1)]))}]"
