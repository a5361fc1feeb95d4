"""Counts what a launch does, from a few of its programs and a few trips of each loop."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from triton_mutate.base.errors import CannotSimulate
from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Block, Operation, walk
from triton_mutate.simulator.frame import Frame, RunOptions
from triton_mutate.simulator.kernel import Executable
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.observer import MemoryAccess, Observer
from triton_mutate.simulator.values import Value

SECTOR, CACHE_LINE = 32, 128  # bytes
Place = tuple[str | None, int | None]  # a file and a line
_PROGRAMS = 7
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples fall evenly along every axis of a grid
_MOST_BLOCKS = 50_000


@dataclass
class Traffic:
    """What one load, store or atomic does to one buffer, in the average program."""

    place: Place
    buffer: int
    use: Use
    item_size: int
    tile: int  # lanes, masked ones too
    is_lock: bool
    is_tma: bool
    runs: float = 0
    nbytes: float = 0  # that its active lanes ask for
    sectors: float = 0  # that those lie in
    lines: float = 0
    fresh: float = 0  # the sectors that this program had not used in this way before
    second_pass: float = 0  # and those that it had, in another loop
    collides: bool = False  # some lanes of an atomic have the same address
    pieces: float = 1  # the instructions that touch each of its sectors, which only the compiled kernel tells


@dataclass(frozen=True)
class Loop:
    place: Place
    trips: float  # in the average program, over all the times that it begins
    starts: float
    places: frozenset[Place]  # of all that is in it
    stages: int | None  # if it has its own `num_stages`


@dataclass(frozen=True)
class Product:
    """A `tl.dot`."""

    place: Place
    shape: tuple[int, ...]  # of its result
    flops: float  # in the average program
    item_size: int


@dataclass
class Counts:
    name: str
    programs: int
    busiest: float  # the lanes that the busiest program loads and stores, against the average one's
    traffic: list[Traffic]
    loops: list[Loop]
    products: list[Product]
    taken: dict[Place, float]  # how often a line runs for each trip of its loop: less than 1 under an `if`
    extents: dict[int, int] = field(default_factory=dict)  # the bytes that the launch was given of each buffer


def count_launch(
    kernel: Executable,
    grid: tuple[int, int, int],
    number_of: Callable[[Allocation], int],
    run: Callable[[RunOptions], None],
    options: RunOptions,
) -> Counts:
    """`run` carries out the launch on memory that may be spoilt. Raises `CannotSimulate` or `KernelFault`."""
    count = math.prod(grid)
    programs = [0] if kernel.waits else _spread(count)  # any other might wait for one that is not run
    options = replace(options, checks=False, skips_payload=True, trips=_some_trips, skips_any_trips=True)
    counter = _Counter(programs, number_of)
    run(replace(options, only=programs, observers=[*options.observers, counter]))
    return counter.counts(kernel, count)


def _spread(count: int) -> list[int]:
    if count <= _PROGRAMS:
        return list(range(count))
    return sorted({int((number + (number + 1) * _GOLDEN % 1) * count / _PROGRAMS) for number in range(_PROGRAMS)})


def _some_trips(count: int) -> list[int]:
    """The second stands for all up to the last."""
    return sorted({0, 1, count - 1}.intersection(range(count)))


@dataclass
class _OpenLoop:
    op: Operation
    trips: np.ndarray  # of each of the sampled programs
    outer: np.ndarray  # how many runs of the loop this one stands for
    coming: Iterator[tuple[int, int]]  # the trips that each run of its body stands for


class _Counter(Observer):
    def __init__(self, programs: Sequence[int], number_of: Callable[[Allocation], int]) -> None:
        self._programs, self._number_of = np.array(programs), number_of
        self._weights = np.ones(len(programs))  # how many runs the present one stands for, in each program
        self._open: list[_OpenLoop] = []
        self._runs: dict[Block, float] = defaultdict(float)
        self._blocks = 0
        self._lanes = np.zeros(len(programs))
        self._traffic: dict[tuple[Operation, int], Traffic] = {}
        self._touched: dict[tuple[int, int, bool], dict[Operation | None, set[int]]] = defaultdict(dict)

    def on_loop(self, op: Operation, frame: Frame, trips: np.ndarray) -> None:
        by_program = np.zeros(len(self._programs))
        by_program[self._rows(frame)] = trips
        longest = int(trips.max())
        chosen = _some_trips(longest)
        self._open.append(_OpenLoop(op, by_program, self._weights, zip(chosen, [*chosen[1:], longest], strict=False)))

    @staticmethod
    def watches(op: Operation) -> bool:
        return op.name == "scf.for"

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        self._weights = self._open.pop().outer

    def on_block(self, block: Block, frame: Frame) -> None:
        self._blocks += 1
        if self._blocks > _MOST_BLOCKS:
            raise CannotSimulate("its loops take too long to count")
        if self._open and block is (loop := self._open[-1]).op.regions[0][0]:
            first, end = next(loop.coming)
            self._weights = loop.outer * (loop.trips.clip(first, end) - first)
        self._runs[block] += self._weights[self._rows(frame)].sum() / len(self._programs)

    def before_access(self, access: MemoryAccess) -> None:
        """The lanes of every program are counted, and those of one show how they lie in memory."""
        op, buffer, size = access.op, self._number_of(access.allocation), access.dtype.itemsize
        tile, elements = math.prod(access.active.shape[1:]), access.active.elements().reshape(-1)
        rows = self._rows(access.frame)
        lanes = np.full(len(rows), tile)
        if len(elements) < tile * len(rows):
            lanes = np.bincount(access.active.positions().reshape(-1) // tile, minlength=len(rows))
        weights = self._weights[rows]
        self._lanes[rows] += weights * lanes
        if (op, buffer) not in self._traffic:
            is_lock = op in access.frame.launch.kernel.concurrency.polls and op.name == "tt.atomic_cas"
            kind = Use.READ if "load" in op.name else access.use
            place = op.file, op.line
            self._traffic[op, buffer] = Traffic(place, buffer, kind, size, tile, is_lock, "descriptor" in op.name)
        traffic, shown = self._traffic[op, buffer], int(lanes.nonzero()[0][0])
        elements = np.sort(elements[: lanes[shown]])
        sectors = _distinct(elements * size // SECTOR)
        traffic.collides |= traffic.use is Use.ATOMIC and len(_distinct(elements)) < len(elements)
        fresh, second_pass = self._novelty(int(rows[shown]), traffic, set(sectors.tolist()))
        share = float(weights @ lanes) / len(self._programs) / lanes[shown]
        traffic.runs += weights.sum() / len(self._programs)
        traffic.nbytes += share * lanes[shown] * size
        traffic.sectors += share * len(sectors)
        traffic.lines += share * len(_distinct(sectors // (CACHE_LINE // SECTOR)))
        traffic.fresh += share * fresh
        traffic.second_pass += share * second_pass

    def _novelty(self, row: int, traffic: Traffic, sectors: set[int]) -> tuple[int, int]:
        by_loop = self._touched[row, traffic.buffer, traffic.use is Use.READ]
        here = by_loop.setdefault(self._open[-1].op if self._open else None, set())
        new_here = sectors - here
        fresh = new_here.difference(*by_loop.values())
        here |= new_here
        return len(fresh), len(new_here) - len(fresh)

    def _rows(self, frame: Frame) -> np.ndarray:
        return self._programs.searchsorted(frame.programs)

    def counts(self, kernel: Executable, programs: int) -> Counts:
        busiest = self._lanes.max() / self._lanes.mean() if self._lanes.any() else 1.0
        counts = Counts(kernel.module.name, programs, float(busiest), [*self._traffic.values()], [], [], {})
        self._runs[kernel.module.entry.blocks[0]] = 1  # if the kernel waits, it was run in two parts
        for function in kernel.module.functions.values():
            self._describe(function.blocks, self._runs[function.blocks[0]], kernel, counts)
        return counts

    def _describe(self, blocks: list[Block], trips: float, kernel: Executable, counts: Counts) -> None:
        """Add the lines, loops and products of blocks that lie in a loop with so many trips."""
        for block in blocks:
            runs = self._runs[block]
            for op in block.ops:
                place = op.file, op.line
                counts.taken[place] = max(counts.taken.get(place, 0), min(runs / trips, 1) if trips else 0)
                inner, inner_trips = [block for region in op.regions for block in region], trips
                if op.name in ("scf.for", "scf.while"):
                    inner_trips = self._runs[inner[0]]
                    places = frozenset(_places(inner, kernel, set())) | {place}
                    counts.loops.append(Loop(place, inner_trips, runs, places, op.attributes.get("tt.num_stages")))
                elif op.name in ("tt.dot", "tt.dot_scaled") and runs:
                    left, result = op.types[0], op.types[-1]
                    flops = 2.0 * runs * result.numel * left.shape[-1]
                    counts.products.append(Product(place, result.shape, flops, left.dtype.itemsize))
                if op.name.startswith("scf."):
                    self._describe(inner, inner_trips, kernel, counts)


def _places(blocks: list[Block], kernel: Executable, called: set[str]) -> Iterator[Place]:
    for op in walk(blocks):
        yield op.file, op.line
        if op.name == "tt.call" and op.symbol and op.symbol not in called:
            called.add(op.symbol)
            yield from _places(kernel.module.functions[op.symbol].blocks, kernel, called)


def _distinct(ordered: np.ndarray) -> np.ndarray:
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]
