"""Finds the first line at which two versions of a kernel part, on the same input.

Their steps are paired by what they make: the nth value of a name, or the nth store to a tensor. So lines may move, and
a version may have variables of its own.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from triton_mutate.debugger.launches import Launch, Run
from triton_mutate.debugger.tape import Access, Step, Tape
from triton_mutate.debugger.tensors import subscripted
from triton_mutate.debugger.tiles import Tile, addresses_of, number_text, numbers_tile, plain, tile_of
from triton_mutate.debugger.why import Source, code_at, launch_text
from triton_mutate.debugger.writers import Written, writers
from triton_mutate.ir.dtypes import is_float, widen
from triton_mutate.ir.marks import Event

_MOST_PROGRAMS = 32
_ROUNDINGS = 16  # a difference of fewer units in the last place, of a tile's largest value, may be only rounding


@dataclass(frozen=True)
class Side:
    file: str | None
    line: int | None
    code: str
    value: Any


@dataclass(frozen=True)
class Parting:
    message: str
    name: str | None  # of what differs
    mine: Side
    theirs: Side
    program: tuple[int, ...] | None = None
    trips: tuple[int, ...] = ()
    lane: tuple[int, ...] = ()
    only_rounding: bool = False

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"line": self.mine.line, "mine": vars(self.mine), "theirs": vars(self.theirs)}


@dataclass(frozen=True)
class _Difference:
    text: str
    lane: tuple[int, ...] = ()
    values: tuple[Any, Any] = (None, None)
    only_rounding: bool = False


class Comparison:
    def __init__(self, mine: Run, theirs: Run, my_source: Source, their_source: Source) -> None:
        self._runs, self._sources = (mine, theirs), (my_source, their_source)

    def first_parting(self) -> Parting | None:
        """The first that is more than rounding, or else the first."""
        slight = None
        for parting in self._partings():
            if not parting.only_rounding:
                return parting
            slight = slight or parting
        return slight

    def _partings(self) -> Iterator[Parting]:
        mine, theirs = (run.launches for run in self._runs)
        for pair in zip(mine, theirs, strict=False):
            same_grid = pair[0].grid == pair[1].grid
            programs = self._programs(*pair) if same_grid else [0] * all(launch.programs for launch in pair)
            tapes = zip(pair[0].tapes(programs), pair[1].tapes(programs), strict=True)
            found = sorted((one for both in tapes for one in self._within(*both)), key=lambda one: one[0])
            yield from (parting for order, parting in found if not order)
            if not same_grid:
                yield self._of_launches(pair, f"the grid is {launch_text(pair[0])}, and there {launch_text(pair[1])}")
            yield from (parting for order, parting in found if order)
        if len(mine) != len(theirs):
            yield self._of_launches((mine[-1], theirs[-1]), f"this makes {len(mine)} launches, and that {len(theirs)}")
        yield from self._of_results()

    def _programs(self, mine: Launch, theirs: Launch) -> list[int]:
        """The first ones, the last, and those that wrote what came out differently."""
        chosen = [*mine.programs[:_MOST_PROGRAMS], *mine.programs[-1:]]
        others = {tensor.name: theirs.after[buffer] for buffer, tensor in theirs.tensors.items()}
        for buffer in mine.written if len(mine.programs) > _MOST_PROGRAMS else ():
            tensor, after = mine.tensors[buffer], mine.after[buffer]
            if (other := others.get(tensor.name)) is not None and other.size == after.size:
                bytes = np.flatnonzero(after != other)
                bytes = bytes[:: len(bytes) // 16 + 1] // tensor.item_size * tensor.item_size
                written = (
                    one
                    for run in self._runs
                    for twin in run.tensors
                    if twin.name == tensor.name
                    for one in writers(run, twin, bytes)
                )
                chosen += [one.program for one in written if isinstance(one, Written) and one.launch in (mine, theirs)]
        return list(dict.fromkeys(chosen))

    def _within(self, mine: Tape, theirs: Tape) -> Iterator[tuple[int, Parting]]:
        """Up to the first that is more than rounding, each with the number of its step."""
        other = {key: (step, tile) for key, step, tile in _made_by(theirs)}
        for key, step, tile in _made_by(mine):
            if key in other and (difference := _difference(tile, other[key][1])):
                yield step.number, self._parting(tile.name, step, other[key][0], difference)
                if not difference.only_rounding:
                    return

    def _parting(self, name: str, step: Step, twin: Step, difference: _Difference) -> Parting:
        def side(step: Step, source: Source, value: Any) -> Side:
            place = step.tape.launch.place if not step.number else None  # its arguments are the launcher's doing
            return Side(*(place or step.place), code_at(source, *(place or (*step.place, step.mark.last_line))), value)

        sides = map(side, (step, twin), self._sources, difference.values)
        where = (step.tape.ids, step.trips, difference.lane)
        return Parting(difference.text, name, next(sides), next(sides), *where, difference.only_rounding)

    def _of_launches(self, pair: tuple[Launch, Launch], message: str) -> Parting:
        sides = (
            Side(*launch.place, code_at(source, *launch.place), None) if launch.place else Side(None, None, "", None)
            for launch, source in zip(pair, self._sources, strict=True)
        )
        return Parting(message, None, next(sides), next(sides))

    def _of_results(self) -> Iterator[Parting]:
        """What no pair of steps has shown, such as a store that one version lacks."""
        mine, theirs = self._runs
        others = {tensor.name: tensor for tensor in theirs.tensors}
        for tensor in (tensor for tensor in mine.tensors if tensor.name in others):
            pairs = ((mine, tensor), (theirs, others[tensor.name]))
            if any(buffer in step.written for run, own in pairs for step, buffer in run.uses_of(own)):
                tiles = (numbers_tile(own.name, own.array(run.content(own)), False) for run, own in pairs)
                if difference := _difference(*tiles):
                    sides = (Side(None, None, "", value) for value in difference.values)
                    message = f"no line that both have differs, but at the end {difference.text}"
                    yield Parting(
                        message, tensor.name, next(sides), next(sides), only_rounding=difference.only_rounding
                    )


def _made_by(tape: Tape) -> Iterator[tuple[tuple[str, int], Step, Tile]]:
    counts, trips = Counter[str](), Counter[tuple[str, int]]()
    for step in tape.steps:
        mark, loop = step.mark, (step.mark.function, step.mark.number)
        tiles = [tile for access in step.accesses if access.stored for tile in _of_store(access)]
        tiles += map(tile_of, step.assigned) if mark.event is not Event.ENTER or not step.number else ()
        trips[loop] += mark.event is Event.TRIP
        if mark.event is Event.LOOP_END and mark.steers:  # the first of which is a `for` loop's index
            tiles.append(Tile(f"the count of trips over {mark.steers[0]}", np.array(trips.pop(loop)), "int"))
        for tile in tiles:
            yield (tile.name, counts[tile.name]), step, tile
            counts[tile.name] += 1


def _of_store(access: Access) -> list[Tile]:
    """Lanes that are masked in it may hold anything."""
    assert access.stored
    addresses, active = addresses_of(access), access.active.reshape(access.node.shape)
    values = access.stored.array
    return [
        Tile(f"the mask of the store to {addresses.tensor}", active, "bool"),
        Tile(f"the offset of the store to {addresses.tensor}", np.where(active, addresses.values, 0), "offsets"),
        numbers_tile(
            f"the value stored to {addresses.tensor}", np.where(active, values, np.zeros((), values.dtype)), False
        ),
    ]


def _difference(mine: Tile, theirs: Tile) -> _Difference | None:
    a, b = (widen(np.atleast_1d(tile.values)) for tile in (mine, theirs))
    if a.shape != b.shape or (
        mine.dtype != theirs.dtype and is_float(a.dtype) and "constexpr" not in (mine.dtype, theirs.dtype)
    ):
        return _Difference(f"{mine.name} is {mine.kind}, and there {theirs.kind}", values=(mine.kind, theirs.kind))
    differs = (a != b) & ((a == a) | (b == b)) | (mine.tensor != theirs.tensor)
    if not differs.any():
        return None
    beyond = differs
    if is_float(mine.values.dtype) and is_float(b.dtype):
        scale = np.abs(b[np.isfinite(b)]).max(initial=0) * float(ml_dtypes.finfo(mine.values.dtype).eps)
        with np.errstate(invalid="ignore"):
            beyond = differs & ~(np.abs(a - b) <= scale * (_ROUNDINGS if mine.values.itemsize > 2 else 1))
    lane = tuple(map(int, np.unravel_index((beyond if beyond.any() else differs).argmax(), mine.values.shape)))
    texts = [tile.text_at(lane) if tile.tensor else number_text(tile.values[lane], 8) for tile in (mine, theirs)]
    count = f"; {np.count_nonzero(differs):,} of {differs.size:,} differ" * (differs.size > 1)
    name = f"{mine.name}, in lane {list(lane)}," if " " in mine.name and lane else subscripted(mine.name, lane)
    values = plain(mine.values[lane]), plain(theirs.values[lane])
    return _Difference(f"{name} is {texts[0]}, and there {texts[1]}{count}", lane, values, not beyond.any())
