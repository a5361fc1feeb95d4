"""Writes the debugger as one HTML page.

All that comes from the user is in one packed block of data, which the page's script shows only as text.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np

from triton_mutate.base.outputs import begins_with
from triton_mutate.debugger.launches import Launch, Run
from triton_mutate.debugger.questions import Fact, chosen_steps, facts_of, slice_of_elements
from triton_mutate.debugger.tape import Access, Step, Tape, Variable
from triton_mutate.debugger.tensors import NOWHERE, Tensor
from triton_mutate.debugger.tiles import Tile, addresses_of, numbers_tile, tile_of
from triton_mutate.debugger.why import Source, Why, launch_text
from triton_mutate.debugger.writers import Written, writers
from triton_mutate.ir.dtypes import is_float
from triton_mutate.ir.marks import Event

is_page = begins_with(r"<!doctype html>\s*<!-- Written by triton-mutate debug -->")

_MOST_BYTES = 2**24  # of arrays, before packing; once they are past this, no more programs are added
_MOST_PROGRAMS, _MOST_LAUNCHES, _MOST_STEPS = 64, 16, 20_000
_MOST_ELEMENTS = 2**18  # that are shown of a tensor
_MOST_WHYS, _WHYS_AT_ONCE, _MOST_WORK = 2**15, 2**11, 2**25  # the work is elements times ops
_MASKED, _OUTSIDE = 1, 2


@dataclass(frozen=True)
class Page:
    run: Run
    source: Source
    title: str
    remarks: Sequence[str]
    printed: Sequence[str]
    outputs: Sequence[Tensor]
    why: Why
    start: Step | None


def render_page(content: Page) -> str:
    folder = resources.files(__package__) / "page_files"
    script = "\n".join((folder / name).read_text(encoding="utf-8") for name in ("data.js", "grids.js", "page.js"))
    parts = {
        "SCRIPT_DIGEST": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "STYLE": (folder / "page.css").read_text(encoding="utf-8"),
        "SCRIPT": script,
        "DATA": base64.b64encode(zlib.compress(_Packer(content).pack(), 1)).decode(),
    }
    page = (folder / "page.html").read_text(encoding="utf-8")
    for name, text in parts.items():
        page = page.replace(f"%{name}%", text)
    return page


class _Packer:
    """A length, then JSON, then the arrays that the JSON names by their numbers."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._arrays: dict[tuple[str, bytes], int] = {}
        self._bytes = self._steps = 0
        self._tiles: list[dict[str, Any]] = []
        self._numbers: dict[Variable | Access, int] = {}
        self._accesses: list[dict[str, Any]] = []
        self._files: dict[str, int] = {}
        self._tensors: dict[tuple[Tensor, int], tuple[int, dict[str, Any]]] = {}

    def pack(self) -> bytes:
        page, why = self._page, self._page.why
        steps = [page.start, *(line.step for line in reversed(why.lines))]
        wanted = list(dict.fromkeys(step.tape for step in steps if step))
        tapes = {tape: self._program(tape) for tape in self._tapes(wanted)}
        launches = sorted({tape.launch for tape in tapes}, key=lambda launch: launch.number)
        data = {
            "title": page.title,
            "remarks": page.remarks,
            "printed": list(page.printed),
            "launches": [self._launch(launch, tapes) for launch in launches],
            "omitted": len(page.run.launches) - len(launches),
            "outputs": [self._output(tensor, tapes) for tensor in page.outputs[:4]],
            "start": page.start and self._address(page.start),
            "why": why.to_json() | {"steps": [line.step and self._address(line.step) for line in why.lines]},
            "tiles": self._tiles,
            "accesses": self._accesses,
            "tensors": [entry for _, entry in self._tensors.values()],
        }
        data["files"] = [{"name": file, "lines": list(page.source(file))} for file in self._files]
        contents = [content.ljust(-(-len(content) // 8) * 8, b"\0") for _, content in self._arrays]
        data["arrays"] = [(dtype, len(content)) for dtype, content in self._arrays]
        head = json.dumps(data, separators=(",", ":")).encode()
        head = head.ljust(-(-len(head) // 8) * 8)
        return b"".join([len(head).to_bytes(8, "little"), head, *contents])

    def _tapes(self, wanted: list[Tape]) -> Iterator[Tape]:
        """Those of the default `why` first, and then others for as long as there is room."""
        yield from wanted
        likely = dict.fromkeys([*(tape.launch for tape in wanted), *reversed(self._page.run.launches)])
        launches = list(likely)[:_MOST_LAUNCHES]
        for part in (slice(1), slice(1, 8), slice(-1, None), slice(8, _MOST_PROGRAMS)):
            for launch in launches:
                for tape in launch.tapes(launch.programs[part]) if self._has_room else ():
                    if tape not in wanted and self._has_room:
                        wanted.append(tape)
                        yield tape

    @property
    def _has_room(self) -> bool:
        return self._bytes < _MOST_BYTES and self._steps < _MOST_STEPS

    def _array(self, values: np.ndarray) -> int:
        if values.dtype.itemsize == 1 and values.dtype.kind in "bu":
            dtype = "uint8"
        elif is_float(values.dtype):
            dtype = "float32" if values.dtype.itemsize <= 4 else "float64"
        else:
            dtype = "int32" if not values.size or -(2**31) <= values.min() <= values.max() < 2**31 else "float64"
        key = (dtype, values.astype(dtype).tobytes())
        self._bytes += len(key[1]) * (key not in self._arrays)
        return self._arrays.setdefault(key, len(self._arrays))

    def _lanes(self, values: np.ndarray) -> dict[str, Any]:
        """Without the repeats along an axis that was broadcast."""
        distinct = values[tuple(slice(None if stride else 1) for stride in values.strides)]
        return {"array": self._array(np.asarray(distinct)), "shape": np.shape(distinct)}

    def _tile(self, tile: Tile) -> int:
        entry: dict[str, Any] = {
            "name": tile.name,
            "kind": tile.kind,
            "shape": tile.values.shape,
            "tensor": tile.tensor,
        }
        entry["isBool"] = tile.values.dtype == bool
        if tile.values.dtype == object:
            entry["text"] = str(tile.values)
        else:
            entry["values"] = self._lanes(tile.values)
        flags = [lanes * bit for lanes, bit in ((tile.masked, _MASKED), (tile.outside, _OUTSIDE)) if lanes is not None]
        entry["flags"] = self._lanes(np.asarray(sum(flags), np.uint8)) if flags else None
        self._tiles.append(entry)
        return len(self._tiles) - 1

    def _variable(self, variable: Variable) -> int:
        if variable not in self._numbers:
            self._numbers[variable] = self._tile(tile_of(variable))
        return self._numbers[variable]

    def _access(self, access: Access) -> int:
        if access not in self._numbers:
            launch, carrier = access.node.tape.launch, access.stored or access.node
            tensor, addresses = launch.tensors.get(access.buffer), addresses_of(access)
            elements = tensor.elements_at(access.bytes) if tensor else np.full(access.bytes.shape, NOWHERE)
            if access.is_by_descriptor:
                elements = np.where(access.active, elements, 2 * NOWHERE)  # such lanes have no address
            values = None if carrier.value is None else self._tile(numbers_tile("", carrier.array, False))
            self._numbers[access] = len(self._accesses)
            self._accesses.append(
                {
                    "verb": addresses.name,
                    "tensor": tensor and self._tensor(tensor, launch.after[access.buffer]),
                    "offsets": self._tile(addresses),
                    "elements": self._array(elements),
                    "values": values,
                }
            )
        return self._numbers[access]

    def _tensor(self, tensor: Tensor, content: np.ndarray) -> int:
        if (key := (tensor, id(content))) not in self._tensors:
            shape = tensor.view.shape

            def shown(values: np.ndarray | None) -> int | None:
                return None if values is None else self._array(np.broadcast_to(values, shape).flat[:_MOST_ELEMENTS])

            arrays = {"values": tensor.array(content), "expected": tensor.expected, "wrong": tensor.wrong}
            entry = {"name": tensor.name, "dtype": tensor.view.dtype, "shape": shape, "strides": tensor.view.strides}
            self._tensors[key] = len(self._tensors), entry | {name: shown(values) for name, values in arrays.items()}
        return self._tensors[key][0]

    def _place(self, step: Step) -> dict[str, Any]:
        mark = step.mark
        file = self._files.setdefault(mark.file, len(self._files))
        return {"file": file, "line": mark.line, "last": mark.last_line, "trips": step.trips}

    def _address(self, step: Step) -> tuple[int, int, int]:
        return step.tape.launch.number, step.tape.program, step.number

    def _program(self, tape: Tape) -> dict[str, Any]:
        steps: list[dict[str, Any]] = []
        for step in tape.steps:
            if self._bytes > 2 * _MOST_BYTES or len(steps) >= _MOST_STEPS:
                break
            variables = step.scope | {variable.name: variable for variable in step.assigned}
            steps.append(
                self._place(step)
                | {
                    "scope": list(map(self._variable, variables.values())),
                    "assigned": [variable.name for variable in step.assigned],
                    "read": [variable.name for variable in step.read],
                    "accesses": list(map(self._access, step.accesses)),
                    "finished": step.is_finished,
                }
            )
        self._steps += len(steps)
        return {
            "number": tape.program,
            "ids": tape.ids,
            "steps": steps,
            "cut": tape.is_cut or len(steps) < len(tape.steps),
        }

    def _launch(self, launch: Launch, tapes: dict[Tape, dict[str, Any]]) -> dict[str, Any]:
        programs = [program for tape, program in tapes.items() if tape.launch is launch and program["steps"]]
        return {
            "number": launch.number,
            "text": launch_text(launch),
            "count": int(np.prod(launch.grid)),
            "programs": sorted(programs, key=lambda program: program["number"]),
            "tensors": [self._tensor(tensor, launch.after[buffer]) for buffer, tensor in launch.tensors.items()],
        }

    def _output(self, tensor: Tensor, tapes: dict[Tape, dict[str, Any]]) -> dict[str, Any]:
        """With the `why` of as many of its elements as there is time for, and first of those around wrong ones."""
        run, count = self._page.run, min(tensor.view.numel, _MOST_ELEMENTS)
        groups: list[np.ndarray] = []
        left = np.ones(count, bool)
        for writer in writers(run, tensor, tensor.bytes_of(np.arange(count))) if count else ():
            which = writer.which[left[writer.which]]
            left[which] = False
            tape = writer.launch.tape_if_recorded(writer.program) if isinstance(writer, Written) else None
            if which.size and (tape in tapes or not isinstance(writer, Written)):
                groups.append(which)
        groups = [
            group[start : start + _WHYS_AT_ONCE]
            for group in (*groups, *left.nonzero())
            for start in range(0, len(group), _WHYS_AT_ONCE)
        ]
        groups.sort(key=lambda group: (tensor.wrong is not None and not tensor.wrong.flat[group].any(), group[0]))
        room, whys = min(_MOST_WHYS, _MOST_WORK // (1 + max((len(tape.nodes) for tape in tapes), default=0))), []
        for group in groups:
            whys.append(self._whys(tensor, group))
            if (room := room - max(len(group), _WHYS_AT_ONCE // 16)) <= 0:
                break
        return {"tensor": self._tensor(tensor, run.content(tensor)), "whys": whys}

    def _whys(self, tensor: Tensor, elements: np.ndarray) -> dict[str, Any]:
        found, is_written = slice_of_elements(self._page.run, tensor, elements)
        latest = max((step.tape.launch.number for step in found.steps), default=-1)
        rows = [
            self._place(step)
            | {"step": self._address(step), "which": self._array(which)}
            | {"facts": list(map(self._fact, facts_of(found, step)))}
            for step, which in chosen_steps(found)
            if step.mark.event is not Event.ENTER
        ]
        rows += [
            {"file": self._files.setdefault(link.step.place[0], len(self._files)), "trips": [], "facts": []}
            | {"line": link.step.place[1], "last": link.step.place[1], "which": self._array(link.targets != NOWHERE)}
            for link in reversed(found.host)
            if link.step.place and link.step.source and link.step.number > latest
        ]
        return {"elements": self._array(elements), "written": self._array(is_written), "rows": rows}

    def _fact(self, fact: Fact) -> dict[str, int]:
        subject, lanes = fact.subject, {"lanes": self._array(fact.lanes)}
        return lanes | (
            {"access": self._access(subject)} if isinstance(subject, Access) else {"tile": self._variable(subject)}
        )
