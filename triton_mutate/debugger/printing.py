"""What a kernel's `print` shows: each tile as an array, and no more than a person can read."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from triton_mutate.base.text import printable
from triton_mutate.base.views import ITEM_SIZES
from triton_mutate.debugger.tiles import Tile, constant_tile, numbers_tile
from triton_mutate.ir.dtypes import bits, widen
from triton_mutate.ir.marks import Event, mark_of
from triton_mutate.ir.module import Module, Operation
from triton_mutate.simulator.frame import Frame
from triton_mutate.simulator.memory import ADDRESS_BITS, owner_of
from triton_mutate.simulator.observer import Observer
from triton_mutate.simulator.values import Pointers, Value, full

MOST_PRINTS = 32  # of one line, in one launch


@lru_cache(maxsize=256)
def has_prints(module: Module) -> bool:
    return any(op.name == "tt.print" for op in module.ops)


def printed_tiles(op: Operation, frame: Frame, operands: Sequence[Value], row: int) -> list[Tile]:
    """What a print or a mark has, for one of the frame's programs."""
    given = zip(operands, op.types, op.attributes.get("isSigned", ()), strict=False)

    def tile(name: str) -> Tile:
        value, kind, is_signed = next(given)
        lanes = full(value.addresses() if isinstance(value, Pointers) else value, kind.shape, len(frame.programs))[
            row, ...
        ]
        if not kind.pointer:
            return numbers_tile(name, lanes, not is_signed)
        owner = int(owner_of(lanes.flat[0]))
        allocation = frame.launch.allocations.get(owner)
        view = allocation and allocation.view
        start = (owner << ADDRESS_BITS) + (view.offset * ITEM_SIZES[view.dtype] if view else 0)
        tensor = allocation.name.replace("`", "") if allocation else "no tensor"
        return Tile(name, np.asarray((lanes - start) // kind.dtype.itemsize), f"*{kind.dtype}", tensor=tensor)

    mark = mark_of(op)
    variables = mark.variables if mark else [("", None)] * len(operands)
    return [tile(name) if text is None else constant_tile(name, text) for name, text in variables]


class Printer(Observer):
    """Call `finish` after each launch."""

    def __init__(self, write: Callable[[str], None], most: int = MOST_PRINTS, most_lanes: int | None = None) -> None:
        """By default, a tile is cut where NumPy's print options say."""
        self._write, self._most, self._most_lanes = write, most, most_lanes
        self._counts = Counter[int | None]()

    @staticmethod
    def watches(op: Operation) -> bool:
        mark = mark_of(op)
        return op.name == "tt.print" and (mark is None or mark.event is Event.PRINT)

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        room = max(self._most - self._counts[op.line], 0)
        self._counts[op.line] += len(frame.programs)
        for row, program in enumerate(frame.programs[:room].tolist()):
            ids = (*frame.launch.program_ids(program), 0, 0)[:3]
            label = "" if mark_of(op) else op.strings[0].strip()
            tiles = printed_tiles(op, frame, operands, row)
            parts = [self._text(tile, op.attributes.get("hex", False)) for tile in tiles]
            self._write(printable(" ".join(filter(None, [f"pid {ids}", label, *parts])).replace(" \n", "\n")))

    def finish(self) -> None:
        for line, count in self._counts.items():
            if count > self._most:
                self._write(
                    f"... and {count - self._most:,} more from line {line}. An `if` round the print can pick them"
                )
        self._counts.clear()

    def _text(self, tile: Tile, in_hex: bool) -> str:
        name, tensor = f"{tile.name}: " * bool(tile.name), f"{tile.tensor} + " * bool(tile.tensor)
        if tile.values.dtype == object:
            return f"{name}{tile.values}"
        values = bits(tile.values) if in_hex else widen(np.atleast_1d(tile.values)).reshape(tile.values.shape)
        spelling = {"int": f"0x{{:0{2 * values.itemsize}x}}".format} if in_hex else None
        text = np.array2string(values, threshold=self._most_lanes, formatter=spelling)  # type: ignore[arg-type]
        cut = f"\n({tile.kind}, cut short)" * ("..." in text)
        return name + tensor + "\n" * ("\n" in text) + text + cut
