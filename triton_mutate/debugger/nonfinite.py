"""Follows a NaN or an infinity back to the op that made it. This needs no marks, so it runs on the IR as it is."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from triton_mutate.base.views import ITEM_SIZES
from triton_mutate.debugger.launches import HostStep, Run
from triton_mutate.debugger.sources import FOLLOWED, Box, Source, box_at, numbers_at, sources
from triton_mutate.debugger.tape import Access, Node
from triton_mutate.debugger.tensors import Tensor, array_in, flattened, subscripted
from triton_mutate.debugger.tiles import number_text, plain
from triton_mutate.debugger.writers import SetByHost, writers
from triton_mutate.ir.dtypes import is_float, widen
from triton_mutate.simulator.faults import Lane
from triton_mutate.simulator.messages import describe_lane
from triton_mutate.simulator.views import offsets_of

_Lane = tuple[Node, Box]
_SYMBOLS = {"addf": "+", "subf": "-", "mulf": "*", "divf": "/", "precise_divf": "/", "approx_divf": "/", "remf": "%"}
_CASTS = ("truncf", "fp_to_fp", "sitofp", "uitofp")
_CHOOSING = ("arith.select", "tt.join", "tt.cat")


@dataclass(frozen=True)
class Birth:
    """Where a value that is not finite first appears."""

    value: str  # "nan", "inf" or "-inf"
    how: str  # such as "inf / inf"
    operation: str  # the op's name, or "constant", "memory" or "torch"
    operands: tuple[Any, ...] = ()
    file: str | None = None
    line: int | None = None
    program: tuple[int, ...] | None = None
    lane: tuple[int, ...] = ()

    def describe(self, names_file: bool) -> str:
        line = f"at {self.file}:{self.line}" if names_file else f"on line {self.line}"
        lane = describe_lane(Lane(self.program, self.lane)).rstrip(",") if self.program else ""
        return ", in ".join(filter(None, [line if self.line else "", lane])) + f": {self.how}"


@dataclass(frozen=True)
class Origin:
    element: str
    births: tuple[Birth, ...]  # of the element's value; then, if that is a NaN made from an infinity, of that

    def describe(self, names_files: bool = False) -> str:
        first, *earlier = self.births
        return " ".join(
            [
                f"The {first.value} in {self.element} begins {first.describe(names_files)}.".replace(" :", ":"),
                *(f"That {birth.value} begins {birth.describe(names_files)}." for birth in earlier),
            ]
        )

    def to_json(self) -> dict[str, Any]:
        return {"message": self.describe(), "element": self.element, **asdict(self.births[0])} | {
            "from": asdict(self.births[1]) if len(self.births) > 1 else None
        }


def first_unusual(values: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
    """The elements that are NaN, and then those that are infinite."""
    if not is_float(values.dtype):
        return np.empty(0, int)
    wide = widen(np.atleast_1d(values))
    return np.concatenate([np.flatnonzero(test(wide) & (among is None or among)) for test in (np.isnan, np.isinf)])


def origin_of(run: Run, tensor: Tensor, elements: np.ndarray) -> Origin | None:
    """Of the first of these elements that something in the run wrote."""
    bytes = tensor.bytes_of(elements)
    if not (written := [int(writer.which.min()) for writer in writers(run, tensor, bytes)]):
        return None
    element = elements[min(written)]
    value = float(tensor.array(run.content(tensor))[tensor.index_of(element)])
    with np.errstate(all="ignore"):
        births = _Search(run).births(tensor, int(bytes[min(written)]), value)
    return Origin(subscripted(tensor.name, tensor.index_of(element)), tuple(births)) if births else None


def _is_like(value: float, wanted: float) -> bool:
    return math.isnan(value) if math.isnan(wanted) else math.isinf(value)


class _Search:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._births: list[Birth] = []
        self._user: _Lane | None = None  # the last op on the way that has a line

    def births(self, tensor: Tensor, byte: int, value: float) -> list[Birth]:
        at = self._in_memory(tensor, byte, value, None)
        while at:
            at = self._before(*at)
        return self._births

    def _note(self, value: float, how: str, operation: str, operands: tuple[float, ...] = ()) -> _Lane | None:
        """Returns that there is no lane to go on to."""
        place: dict[str, Any] = {}
        if self._user and (op := self._user[0].op):
            lane = tuple(self._user[1][FOLLOWED, :, 0].tolist())
            place = {"file": op.file, "line": op.line, "program": self._user[0].tape.ids, "lane": lane}
        self._births.append(Birth(str(value), how, operation, tuple(map(plain, operands)), **place))
        return None

    def _before(self, node: Node, box: Box) -> _Lane | None:
        value = _number(node, box)
        if not node.op or node.name == "arith.constant":
            return self._note(value, "it is a constant" if node.op else "it is an argument", "constant")
        if node.op.line and node.name not in ("tt.splat", "tt.broadcast"):
            self._user = node, box
        if access := node.access:
            return self._loaded(access, box, value)
        operands = [source for source in sources(node, box) if _counts(node, source)]
        numbers = tuple(_number(source.node, source.box) for source in operands)
        if same := [source for source, number in zip(operands, numbers, strict=True) if _is_like(number, value)]:
            return same[0].node, same[0].box
        self._note(value, _expression(node, numbers), node.name, numbers)
        infinite = [source for source, number in zip(operands, numbers, strict=True) if math.isinf(number)]
        return (infinite[0].node, infinite[0].box) if infinite else None

    def _loaded(self, access: Access, box: Box, value: float) -> _Lane | None:
        lane = flattened(box[FOLLOWED], access.node.shape)[0]
        if access.active[lane]:
            return self._in_memory(
                access.node.tape.launch.tensors[access.buffer], int(access.bytes[lane]), value, access
            )
        if len(access.node.inputs) > 2 and not access.is_by_descriptor and access.node.inputs[2].inputs:
            return access.node.inputs[2], box
        return self._note(value, "the lane is masked, and that is what it gives", "constant")

    def _in_memory(self, tensor: Tensor, byte: int, value: float, reader: Access | HostStep | None) -> _Lane | None:
        atomic: _Lane | None = None
        for writer in writers(self._run, tensor, np.array([byte]), reader):
            if isinstance(writer, SetByHost):
                if atomic:
                    break
                return self._through_host(writer, value)
            if not (access := writer.access) or not access.stored:
                return None
            box = box_at(writer.lanes, access.node.shape)
            if not math.isfinite(_number(access.stored, box)):
                self._user = access.node, box
                return access.stored, box
            atomic = atomic or (access.node, box)
        if atomic and (access := atomic[0].access) and _was_finite(access, byte, tensor):
            self._user = atomic
            return self._note(value, f"the atomics' sum does not fit in {tensor.view.dtype}", atomic[0].name)
        self._user = atomic or self._user
        return self._note(value, f"it is read from {tensor.place(byte)}, where no kernel is seen to put it", "memory")

    def _through_host(self, writer: SetByHost, value: float) -> _Lane | None:
        step, source = writer.step, writer.step.source
        file, line = step.place or (None, None)
        how, operands = "the launcher fills the tensor with it", tuple[float, ...]()
        if source:
            index = writer.index[:, 0]
            part = tuple(
                slice(at, at + 1 + size - own)
                for at, size, own in zip(index, source.shape, step.target.shape, strict=True)
            )
            terms = np.asarray(array_in(step.before[source.buffer], source)[part])
            for term in first_unusual(terms)[:1]:
                at = (index + np.unravel_index(term, terms.shape)).astype(int)[:, None]
                byte = int(offsets_of(source, at)[0]) * ITEM_SIZES[source.dtype]
                return self._in_memory(step.tensors[source.buffer], byte, float(terms.flat[term]), step)
            operands = (float(terms.astype(np.float64).sum()),)
            how = f"{number_text(operands[0])} does not fit in {step.target.dtype}"
        self._births.append(Birth(str(value), how, "torch" if source else "constant", operands, file, line))
        return None


def _was_finite(access: Access, byte: int, tensor: Tensor) -> bool:
    """Before the launch."""
    content = access.node.tape.launch.before[access.buffer]
    return math.isfinite(content[byte : byte + tensor.item_size].view(tensor.view.dtype)[0])


def _counts(node: Node, source: Source) -> bool:
    is_chosen = node.name not in _CHOOSING or not np.any(source.distance)
    return is_chosen and isinstance(source.node.value, np.ndarray) and source.node.value.dtype != bool


def _number(node: Node, box: Box) -> float:
    return float(numbers_at(node, box[FOLLOWED])[0])


def _expression(node: Node, numbers: tuple[float, ...]) -> str:
    assert node.op
    name, texts, dtype = node.name.rpartition(".")[2], [number_text(number) for number in numbers], node.compact.dtype
    if name in _CASTS:
        return f"{texts[0]} does not fit in {dtype}"
    if name in ("reduce", "scan"):
        return f"a {'reduction' if name == 'reduce' else 'scan'} in {dtype}, of lanes such as {texts[node.result]}"
    if name == "dot":
        return f"`tl.dot` in {dtype}, of products such as {texts[0]} * {texts[1]}, added to {texts[2]}"
    if name in _SYMBOLS:
        return f" {_SYMBOLS[name]} ".join([texts[0], f"({texts[1]})" if numbers[1] < 0 else texts[1]]) + f" in {dtype}"
    function = str(node.op.attributes.get("symbol", name)).removeprefix("__nv_").removeprefix("precise_")
    return f"{function}({', '.join(texts)}) in {dtype}"
