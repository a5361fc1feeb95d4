"""A variable's value as the user thinks of it: numbers in its own shape, or offsets into a named tensor."""

import ast
import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from triton_mutate.base.errors import UsageError
from triton_mutate.debugger.padding import padding_of
from triton_mutate.debugger.tape import Access, Variable
from triton_mutate.debugger.tensors import NOWHERE, Tensor, pointer_text
from triton_mutate.ir.dtypes import bits, is_float
from triton_mutate.ir.memory_effects import Use
from triton_mutate.simulator.memory import ADDRESS_BITS, owner_of

VERBS = {Use.READ: "reads", Use.WRITE: "writes", Use.ATOMIC: "updates"}


@dataclass(frozen=True)
class Tile:
    name: str
    values: np.ndarray  # for a constant that is no number, an object with no axes
    dtype: str
    masked: np.ndarray | None = None  # the lanes that are switched off, or that hold what such lanes gave
    tensor: str | None = None  # if the values are offsets into it, counted in elements
    outside: np.ndarray | None = None  # the lanes that point at none of its elements
    start: tuple[int, ...] = ()  # if it is a part of a tile: the index of its first lane there

    @property
    def kind(self) -> str:
        return self.dtype + f"[{', '.join(map(str, self.values.shape))}]" * bool(self.values.ndim)

    def text_at(self, index: tuple[int, ...]) -> str:
        value = self.values[index]
        return pointer_text(self.tensor, int(value)) if self.tensor else number_text(value)

    def part(self, key: tuple[slice, ...]) -> "Tile":
        if len(key) > self.values.ndim or not np.size(self.values[key]):
            raise UsageError(f"{self.name} is {self.kind}, and has no such part")
        start = tuple(part.indices(size)[0] for part, size in zip(key, self.values.shape, strict=False))
        masked, outside = (None if lanes is None else np.asarray(lanes[key]) for lanes in (self.masked, self.outside))
        return replace(self, values=np.asarray(self.values[key]), masked=masked, outside=outside, start=start)

    def describe(self) -> dict[str, Any]:
        """All but its values, for JSON."""
        lanes = {"masked": self.masked, "outside": self.outside}
        return {"dtype": self.dtype, "shape": list(self.values.shape), "tensor": self.tensor} | {
            name: None if flags is None else flags.tolist() for name, flags in lanes.items()
        }


def number_text(value: Any, digits: int = 6) -> str:
    if isinstance(value, np.generic) and is_float(value.dtype):
        value = float(value)
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def plain(values: Any) -> Any:
    """As lists of Python's numbers. JSON has no NaN and no infinity, so those are "nan", "inf" and "-inf"."""
    values = np.asarray(values)
    if not is_float(values.dtype):
        return values.tolist()
    wide = values.astype(np.float64)
    if np.isfinite(wide).all():
        return wide.tolist()
    return np.where(np.isfinite(wide), wide.astype(object), wide.astype(str).astype(object)).tolist()


def constant_tile(name: str, text: str) -> Tile:
    value: Any = float(text) if text in ("inf", "-inf", "nan") else text
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = ast.literal_eval(text)
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return Tile(name, np.array(value), "constexpr")
    return Tile(name, np.array(text, object), "constexpr")


def numbers_tile(name: str, values: np.ndarray, unsigned: bool, masked: np.ndarray | None = None) -> Tile:
    values = bits(values) if unsigned and values.dtype.kind == "i" else values
    return Tile(name, values, str(values.dtype), masked)


def tile_of(variable: Variable) -> Tile:
    node, kind = variable.node, variable.kind
    if node is None or kind is None:
        return constant_tile(variable.name, variable.constant)
    values = np.broadcast_to(node.compact, kind.shape)
    if not kind.pointer:
        return numbers_tile(variable.name, values, variable.unsigned, padding_of(node))
    owner = int(owner_of(values.flat[0]))
    tensor = node.tape.launch.tensors.get(owner - 1)
    return _pointers(variable.name, f"*{kind.dtype}", values - (owner << ADDRESS_BITS), kind.dtype.itemsize, tensor)


def addresses_of(access: Access) -> Tile:
    """Where each lane of a load or a store points. One that is masked does not count as outside."""
    tensor, shape = access.node.tape.launch.tensors.get(access.buffer), access.node.shape
    bytes = np.where(access.active, access.bytes, 0) if access.is_by_descriptor else access.bytes
    tile = _pointers(VERBS[access.use], "offsets", bytes.reshape(shape), access.item_size, tensor)
    masked = ~access.active.reshape(shape)
    return replace(
        tile, masked=_if_any(masked), outside=None if tile.outside is None else _if_any(tile.outside & ~masked)
    )


def _pointers(name: str, dtype: str, bytes: np.ndarray, item_size: int, tensor: Tensor | None) -> Tile:
    bytes = np.asarray(bytes)
    if tensor is None:
        return Tile(name, np.asarray(bytes // item_size), dtype, None, "no tensor", np.ones(bytes.shape, bool))
    outside = _if_any(tensor.elements_at(bytes) == NOWHERE)
    return Tile(name, np.asarray(tensor.offsets(bytes, item_size)), dtype, None, tensor.name, outside)


def _if_any(flags: np.ndarray) -> np.ndarray | None:
    return np.asarray(flags) if flags.any() else None
