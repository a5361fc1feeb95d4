"""Shows the debugger's answers as text."""

import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from triton_mutate.debugger.comparing import Parting, Side
from triton_mutate.debugger.grids import grid, heading
from triton_mutate.debugger.state import State
from triton_mutate.debugger.tape import Step
from triton_mutate.debugger.tiles import Tile, number_text
from triton_mutate.debugger.why import Why, launch_text

_SCREENFUL = 12  # lines of a why
_WHOLE, _TALL, _SHORT = 64, 6, 2  # rows of a tile that was asked for, of one that the line uses, and of any other


def wrapped(text: str, width: int, indent: str = "", hanging: str = "  ") -> list[str]:
    return textwrap.wrap(text, width, initial_indent=indent, subsequent_indent=indent + hanging, break_on_hyphens=False)


def _program(ids: Sequence[int]) -> str:
    return f"program {','.join(map(str, ids))}"


def _trips(trips: Sequence[int]) -> str:
    return f"trip {','.join(map(str, trips))}" if trips else ""


def _packed(parts: Sequence[str], width: int, indent: str) -> list[str]:
    """As many on each row as fit, and none broken."""
    rows: list[str] = []
    for part in parts:
        if rows and len(rows[-1]) + len(part) + 2 <= width:
            rows[-1] += f"  {part}"
        else:
            rows.append(indent + part)
    return rows


def why_lines(why: Why, width: int) -> Iterator[str]:
    yield from wrapped(f"Why: {why.summary}", width)
    digits = max((len(str(line.line)) for line in why.lines), default=1)
    several_files = len({line.file for line in why.lines}) > 1
    group, named, seen, file = None, set(), set[tuple[str, int]](), None
    for line in why.lines:
        if (tape := line.step and line.step.tape) and (tape.launch, tape.program) != group:
            group, name = (tape.launch, tape.program), tape.launch.name
            given = why.arguments.get(name, {}) if name not in named else {}
            named.add(name)
            seen.clear()
            yield ""
            parts = [f"{key}={number_text(value)}" for key, value in given.items()]
            yield from _packed(
                [f"{launch_text(tape.launch)}, {_program(tape.ids)}{':' * bool(parts)}", *parts], width, ""
            )
        elif (line.file, line.line) in seen:  # the other side of a race
            seen.clear()
            yield from ("", "and later in the same program:")
        seen.add((line.file, line.line))
        if several_files and line.file != file:
            yield f"{os.path.basename(file := line.file)}:"
        trips = _trips(line.step.trips if line.step else ())
        code, values = f"{line.line:>{digits + 1}}  {line.code}", [shown.text for shown in line.values]
        values = [f"{trips}:", *values] if trips and values else values
        beside = f"{code:<{width // 2 - 2}}  # {'  '.join(values)}"
        if values and len(beside) <= width:
            yield beside
        else:
            yield from wrapped(code, width, hanging=" " * (digits + 7))
            yield from _packed(values, width, " " * (digits + 7) + "# ")
    is_long = len(why.lines) > _SCREENFUL
    if why.inputs or why.notes or is_long:
        yield ""
    if is_long:  # the top has scrolled away
        yield from wrapped(f"So {why.summary}.", width)
    if why.inputs:
        yield from wrapped(f"It draws on {', '.join(why.inputs)}.", width)
    for note in why.notes:
        yield from wrapped(note, width, hanging="")


def step_heading(step: Step) -> str:
    parts = [launch_text(step.tape.launch), _program(step.tape.ids), _trips(step.trips)]
    return f"{'After' if step.is_finished else 'Within'} line {step.mark.line}, in {', '.join(filter(None, parts))}"


def state_lines(
    state: State, width: int, focus: Mapping[str, tuple[int, ...]], brief: bool = False, whole: bool = False
) -> Iterator[str]:
    """`focus` has lanes that must show. If `brief`, just the line's own variables are; if `whole`, more of each."""
    step, height = state.step, _WHOLE if whole else _SHORT + 1 if brief else _TALL
    if not brief:
        runs = f" (--trip {state.visit} of 0 to {state.visits - 1})" * (state.visits > 1)
        yield from wrapped(f"{step_heading(step)}{runs}:", width)
        yield from (*wrapped(state.code, width, "  ", "    "), "")
    own = list(dict.fromkeys(variable.name for variable in (*step.read, *step.assigned)))
    scalars = (tile for name, tile in state.tiles.items() if not tile.values.ndim and (name in own or not brief))
    yield from _packed([f"{tile.name} = {tile.text_at(())}" for tile in scalars], width, "")
    rest = [tile for name, tile in state.tiles.items() if tile.values.ndim and name not in own]
    for tile in () if brief else rest:
        yield from tile_lines(tile, _WHOLE if whole else _SHORT, width, focus.get(tile.name, ()))
    assigned = [variable.name for variable in step.assigned]
    used = [state.tiles[name] for name in own if name in state.tiles and name not in assigned]
    made = [state.tiles[name] for name in assigned if name in state.tiles]
    for tile in (*used, *state.accesses, *made):
        if tile.values.ndim or any(tile is access for access in state.accesses):
            yield from tile_lines(tile, height, width, focus.get(tile.name, ()))


def tile_lines(tile: Tile, height: int, width: int, focus: tuple[int, ...] = ()) -> Iterator[str]:
    yield ""
    if not tile.values.ndim:
        flags = ", masked" * (tile.masked is not None) + ", outside it" * (tile.outside is not None)
        yield f"{tile.name}: {tile.text_at(())}{flags}"
        return
    yield from wrapped(heading(tile), width)
    fits = len(focus) == tile.values.ndim and all(at < size for at, size in zip(focus, tile.values.shape, strict=True))
    yield from (f"  {row}" for row in grid(tile, height, width - 2, focus if fits else ()))


def focus_of(why: Why, step: Step) -> dict[str, tuple[int, ...]]:
    """The lane of each variable that a `why` has followed, if it went through this program."""
    lines = [line for line in why.lines if line.step and line.step.tape is step.tape]
    lanes = {shown.name: shown.lane for line in lines for shown in line.values}
    return lanes | {shown.name: shown.lane for line in lines if line.step is step for shown in line.values}


def parting_lines(parting: Parting | None, names: tuple[str, str], width: int) -> Iterator[str]:
    if parting is None:
        yield f"{names[0]} and {names[1]} agree on this input, in each variable that both have and in what they store."
        return
    where = [_program(parting.program) if parting.program else "", _trips(parting.trips)]
    opening = "They differ only as rounding may, first" if parting.only_rounding else "They part"
    at = f" at line {parting.mine.line}" * bool(parting.mine.line)
    yield from wrapped(", ".join(filter(None, [opening + at, *where])) + f": {parting.message}.", width)
    for name, side in zip(names, (parting.mine, parting.theirs), strict=True):
        yield from _side(name, side, width)


def _side(name: str, side: Side, width: int) -> Iterator[str]:
    if side.line:
        yield f"  {name}:{side.line}"
        yield from wrapped(side.code, width, " " * 6, "    ")
