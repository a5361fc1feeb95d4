"""Draws a tile as a small grid of text. Where it cannot show every lane, it shows the ends and the edges of masks."""

import numpy as np

from triton_mutate.debugger.tiles import Tile, number_text
from triton_mutate.ir.dtypes import is_float, widen

_GAP = "..."


def heading(tile: Tile) -> str:
    notes = [f"offsets into {tile.tensor}"] if tile.tensor else []
    if tile.masked is not None:
        notes.append(f"{np.count_nonzero(tile.masked):,} masked, in (brackets)")
    if tile.outside is not None:
        notes.append(f"{np.count_nonzero(tile.outside):,} outside it, with a !")
    kind = tile.kind.removeprefix("offsets")
    return f"{tile.name}: {'; '.join([kind, *notes])}"


def grid(tile: Tile, height: int, width: int, focus: tuple[int, ...] = ()) -> list[str]:
    """Rows of at most `width` characters, under a row of column numbers. `focus` is a lane that must show."""
    values = np.atleast_1d(tile.values)
    shape = values.shape
    if not values.size:
        return []
    unusual = ~np.isfinite(widen(values)) if is_float(values.dtype) else None
    flags = [lanes.reshape(-1, shape[-1]) for lanes in (tile.outside, tile.masked, unusual) if lanes is not None]
    at = np.divmod(np.ravel_multi_index(focus, shape), shape[-1]) if focus else (None, None)
    rows = _chosen(values.size // shape[-1], height, at[0], [np.asarray(lanes.all(1)) for lanes in flags])
    *first_row, first_column = (*tile.start, *(0,) * len(shape))[: len(shape)]
    indices = (np.add(np.unravel_index(row, shape[:-1]), first_row) if first_row else () for row in rows)
    labels = ["", *(",".join(map(str, index)) for index in indices)]
    for count in range(min(shape[-1], max(width // 3, 1)), 0, -1):
        columns = _chosen(shape[-1], count, at[1], [lanes[rows[0] if at[0] is None else at[0]] for lanes in flags])
        cells = [[f"[{first_column + column}]" for column in columns]]
        cells += [[_cell(tile, row * shape[-1] + column) for column in columns] for row in rows]
        lines = _aligned(labels, cells, columns)
        if len(lines[0]) <= width:
            break
    gaps = {number for number in range(1, len(rows)) if rows[number] > rows[number - 1] + 1}
    return [part for number, line in enumerate(lines, -1) for part in [_GAP] * (number in gaps) + [line]]


def _cell(tile: Tile, lane: int) -> str:
    text = number_text(tile.values.flat[lane], 4)
    text = text[0] if tile.values.dtype == bool else text
    if tile.outside is not None and tile.outside.flat[lane]:
        return f"{text}!"
    return f"({text})" if tile.masked is not None and tile.masked.flat[lane] else text


def _chosen(size: int, count: int, focus: int | None, flags: list[np.ndarray]) -> list[int]:
    edges = [int(edge) + side for lanes in flags for edge in np.diff(lanes).nonzero()[0][:1] for side in (0, 1)]
    wanted = [*([] if focus is None else [int(focus)]), 0, *edges, 1, size - 1, *range(2, count)]
    return sorted([*dict.fromkeys(at for at in wanted if at < size)][:count])


def _aligned(labels: list[str], cells: list[list[str]], columns: list[int]) -> list[str]:
    indent = max(map(len, labels))
    lines = [f"[{label}]".ljust(indent + 2) if label else " " * (indent and indent + 2) for label in labels]
    for number, column in enumerate(zip(*cells, strict=True)):
        gap = f" {_GAP}" * bool(number and columns[number] > columns[number - 1] + 1)
        side = max(map(len, column))
        lines = [f"{line}{gap} {cell:>{side}}" for line, cell in zip(lines, column, strict=True)]
    return lines
