"""At what size a kernel's offsets overflow 32 bits. Three small runs show how they grow, so it takes no memory."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from triton_mutate.ir.module import Operation
from triton_mutate.mutator.harness.runs import LaunchLog, real_path
from triton_mutate.mutator.probes.watching import SMALL_WORK, watching
from triton_mutate.search.cases import Case
from triton_mutate.search.inferred import Inferred
from triton_mutate.simulator.frame import Frame, LaunchState
from triton_mutate.simulator.observer import Observer
from triton_mutate.simulator.values import Value

_LIMIT = 2**31
_MOST_BYTES = 2**40
_SIZES_TRIED = 3
_Place = tuple[str, str, int]  # a kernel, a file and a line


@dataclass(frozen=True)
class Overflow:
    kernel: str
    file: str
    line: int
    input: str
    nbytes: int  # of the kernel's tensors at that size

    @property
    def message(self) -> str:
        return (
            f"an offset in `{self.kernel}` overflows 32 bits once its tensors hold about {self.nbytes / 2**30:.3g} GiB"
        )


class _Peaks(Observer):
    """The largest 32-bit value on each line that is added to a pointer, or widened after it was multiplied."""

    def __init__(self) -> None:
        self.peaks: dict[_Place, int] = {}
        self.nbytes: dict[str, int] = {}
        self._kernel, self._products = "", set[str]()

    def on_launch(self, launch: LaunchState) -> None:
        module = launch.kernel.module
        self._kernel, self._products = module.name, set()
        for op in module.ops:
            if op.name == "arith.muli" or (op.name == "arith.addi" and not self._products.isdisjoint(op.operands)):
                self._products.update(op.results)
        nbytes = sum(allocation.data.size for allocation in set(launch.allocations.values()))
        self.nbytes[module.name] = max(self.nbytes.get(module.name, 0), nbytes)

    @staticmethod
    def watches(op: Operation) -> bool:
        return op.name in ("tt.addptr", "arith.extsi")

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        value = operands[-1]
        if value.dtype == np.int32 and op.file and (op.name == "tt.addptr" or op.operands[0] in self._products):
            place = self._kernel, real_path(op.file), op.line or 0
            self.peaks[place] = max(self.peaks.get(place, 0), int(value.max()))


def find_overflows(
    domain: Inferred,
    case: Case,
    passes: Callable[[Case], bool],
    describe: Callable[[Case], str],
    tiles: Collection[int],
    log: LaunchLog,
) -> dict[str, Overflow | None]:
    """For each kernel, the one that takes the least memory. None if there is none within a TiB."""
    found: dict[str, Overflow | None] = {}
    order = sorted(range(len(case.sizes)), key=lambda index: not domain.sizes[index].is_free)
    for index in order[:_SIZES_TRIED]:
        step = domain.sizes[index].step
        first = step << max((case.sizes[index] // step).bit_length(), 2)
        is_width = not domain.sizes[index].is_free or len(case.sizes) == 1
        if is_width and (tile := max(tiles, default=0)) > 2 * case.sizes[index]:
            first = max(first, tile * step)  # within one tile, the largest offset does not grow
        start = domain.reduced(case.resized(index, 4 * first), 8 * SMALL_WORK, keep=index)
        sizes, runs = [first, 2 * first, 4 * first], []
        for size in sizes:
            with watching(log, peaks := _Peaks()):
                if not domain.contains(start.resized(index, size)) or not passes(start.resized(index, size)):
                    break
            runs.append(peaks)
        if len(runs) < len(sizes):
            continue
        found = dict.fromkeys(runs[-1].nbytes) | found
        for kernel, file, line in runs[-1].peaks:
            best = found[kernel]
            large = _reaches_limit(_growth(sizes, [run.peaks.get((kernel, file, line), 0) for run in runs]))
            nbytes = large and int(_growth(sizes, [run.nbytes.get(kernel, 0) for run in runs])(large))
            if large and nbytes and nbytes < (best.nbytes if best else _MOST_BYTES):
                found[kernel] = Overflow(
                    kernel, file, line, describe(start.resized(index, large + -large % step)), nbytes
                )
    return found


def _growth(sizes: Sequence[int], values: Sequence[int]) -> Callable[[int], Any]:
    """A parabola through three points if they plainly lie on one, or else the line through the last two."""
    (a, b, c), (x, y, z) = sizes, values
    early, late = (y - x) / (b - a), (z - y) / (c - b)
    bend = (late - early) / (c - a) if 1.5 * early < late < 2.5 * early else 0
    return lambda size: z + (size - c) * (late + bend * (size - b))


def _reaches_limit(growth: Callable[[int], Any]) -> int | None:
    low, high = 0, 2 * _LIMIT
    if growth(high) < _LIMIT or growth(high) <= growth(high // 2):
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if growth(middle) < _LIMIT else (low, middle)
    return high
