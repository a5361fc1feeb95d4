"""Draws a map of an output's faulty elements, and names the pattern that they make."""

import enum
from collections.abc import Collection

import numpy as np

from triton_mutate.ir.dtypes import widen

WIDTH, HEIGHT = 60, 10


class Cell(enum.IntEnum):
    """Where one character stands for several elements, it shows the highest of their marks."""

    RIGHT = 0
    WRONG = 1
    UNWRITTEN = 2
    TWICE = 3


SYMBOLS = {Cell.RIGHT: ".", Cell.WRONG: "x", Cell.UNWRITTEN: "?", Cell.TWICE: "2"}
_WORDS = {Cell.RIGHT: "right", Cell.WRONG: "wrong", Cell.UNWRITTEN: "unwritten", Cell.TWICE: "written twice"}


def draw(marks: np.ndarray) -> tuple[str, ...]:
    """Rows of symbols, and then a caption. The last axis runs across."""
    grid = marks.reshape(-1, marks.shape[-1] if marks.ndim else 1)
    steps = [-(-size // most) for size, most in zip(grid.shape, (HEIGHT, WIDTH), strict=True)]
    for axis, step in enumerate(steps):
        grid = np.maximum.reduceat(grid, np.arange(0, grid.shape[axis], step), axis)
    legend = ", ".join(f"{SYMBOLS[mark]} {_WORDS[mark]}" for mark in Cell if (grid == mark).any())
    scale = f"; each is {'×'.join(map(str, steps[marks.ndim < 2 :]))}" if max(steps) > 1 else ""
    return (*("".join(SYMBOLS[mark] for mark in row) for row in grid.tolist()), f"{list(marks.shape)}{scale}: {legend}")


def name(marks: np.ndarray, got: np.ndarray, expected: np.ndarray, sides: Collection[int]) -> str | None:
    """`sides` are those of the kernel's tiles."""
    faulty = np.atleast_1d(marks != Cell.RIGHT)
    nouns = (
        ["element"]
        if faulty.ndim == 1
        else [*(f"slice of axis {axis}" for axis in range(faulty.ndim - 2)), "row", "column"]
    )
    places = [
        place
        for noun, size, along in zip(nouns, faulty.shape, faulty.nonzero(), strict=True)
        if (place := _along(noun, size, np.unique(along), sides))
    ]
    wrong = marks == Cell.WRONG
    return "; ".join(filter(None, [", and ".join(places), _by_value(widen(got)[wrong], expected[wrong])])) or None


def _along(noun: str, size: int, faulty: np.ndarray, sides: Collection[int]) -> str | None:
    first, last = int(faulty[0]), int(faulty[-1])
    plural = noun.replace("slice", "slices") if " " in noun else f"{noun}s"
    if first == 0:
        return f"only the first {noun}" if last == 0 and size > 2 else None
    if len(faulty) < 0.8 * (size - first):  # they are scattered
        return None
    for side in sorted((side for side in sides if side >= 8 and first % side == 0), reverse=True):
        if size - first <= side:
            return f"only the last tile of {plural}"
        if first == side:
            return f"every tile of {plural} but the first"
    if first == size - 1:
        return f"only the last {noun}"
    return f"every {noun} but the first" if first == 1 else f"only the {plural} from {first} on"


def _by_value(got: np.ndarray, expected: np.ndarray) -> str | None:
    if got.size and not np.isfinite(got).any():
        return "each wrong value is NaN or infinite"
    if got.size < 3:
        return None
    if not got.any():
        return "each wrong value is zero"
    with np.errstate(all="ignore"):
        ratios = got / expected
        typical = float(np.median(ratios))
        is_scaled = abs(typical - 1) > 0.05 and bool((abs(ratios - typical) <= 0.02 * abs(typical)).all())
    return f"each wrong value is {typical:.3g}× the right one" if is_scaled else None
