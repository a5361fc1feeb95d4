"""Runs a few programs of each launch of a call that is too large to run whole.

Memory is filled in as it is read. What the other programs would have stored is unknown, and so is all that a program
stores once it has read such an element. What stays known is what a whole run would have left there.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import numpy as np

from triton_mutate.base.views import Descriptor, View
from triton_mutate.capture.trace import Call, Copy, Data, Fill, Launch, Sum
from triton_mutate.grader.checks.lazy_memory import (
    Copied,
    Dense,
    History,
    LazyTensor,
    Stored,
    Unknown,
    Write,
    can_locate,
    distinct,
)
from triton_mutate.grader.checks.simulation import Simulation, blank_memory
from triton_mutate.ir.dtypes import is_float
from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Operation, walk
from triton_mutate.simulator.arguments import is_repeatable
from triton_mutate.simulator.checks.overflow import Overflow
from triton_mutate.simulator.coverage import Coverage
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.kernel import Executable
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.observer import MemoryAccess, Observer

_LANES_PER_ACCESS = 4096  # an access costs as much as this many more lanes
_LEAST_ACCESSES = 32  # however large the tiles are
_MOST_LAUNCHES = 8
_FEW_TRIPS = 6


class _Enough(Exception):
    """The sample ends here, with what it has."""


@dataclass
class Shortfall:
    """An output has more elements than its launches seem able to store."""

    buffer: int
    most: int
    is_certain: bool


@dataclass
class Sample:
    histories: list[History]
    coverage: Coverage = field(default_factory=Coverage)
    lanes: int = 0  # the work that it took
    is_cut: bool = False  # some launch did not get to its end
    skips_trips: bool = False  # some loop ran only some of its trips
    shortfall: Shortfall | None = None
    overlaps: bool = False  # some element was stored to twice, so that another may have been left out


class _LazyMemory(Observer):
    """Fills in elements before they are read, and notes what each program stores."""

    def __init__(self, memory: list[Allocation], sample: Sample, programs: Sequence[int], most_lanes: float) -> None:
        self._numbers = {allocation: number for number, allocation in enumerate(memory)}
        self._sample, self._programs, self._most_lanes = sample, np.array(programs), most_lanes
        self._accesses = 0
        self._tainted = np.zeros(len(programs), bool)
        self._states: dict[Allocation, np.ndarray] = {}  # 1 where a known value was stored, and 2 for an unknown one
        self.stored: dict[int, list[np.ndarray]] = {}
        self.counts: dict[int, np.ndarray] = {}  # by buffer: how many elements each program stored
        self.widths: dict[int, dict[Operation, int]] = {}  # and how many lanes each op that stored to it has

    def before_access(self, access: MemoryAccess) -> None:
        allocation, number = access.allocation, self._numbers[access.allocation]
        history, offsets = self._sample.histories[number], access.active.elements().reshape(-1)
        self._sample.lanes += len(offsets) + _LANES_PER_ACCESS
        self._accesses += 1
        is_spent = self._sample.lanes > self._most_lanes and self._accesses > _LEAST_ACCESSES
        if is_spent or access.dtype.itemsize != history.dtype.itemsize:
            raise _Enough
        if access.reads:
            values, known = history.read(offsets)
            fresh: slice | np.ndarray = slice(None)
            if allocation in self._states:
                states = self._states[allocation][offsets]
                fresh, known = states == 0, np.where(states == 0, known, states == 1)
            allocation.typed(history.dtype)[offsets[fresh]] = values[fresh]
            if not known.all():
                if not is_float(history.dtype):  # it may be an index, and lead anywhere
                    raise _Enough
                self._tainted[self._rows(access)[~known]] = True
        if access.use is not Use.READ:
            rows = self._rows(access)
            if allocation not in self._states:
                self._states[allocation] = allocation.new_flags(np.int8)
            self._sample.overlaps |= access.use is Use.WRITE and _repeats(offsets, self._states[allocation])
            self._states[allocation][offsets] = 1 + (self._tainted[rows] | (access.use is Use.ATOMIC))
            self.stored.setdefault(number, []).append(offsets)
            self.counts[number] = self.counts.get(number, 0) + np.bincount(rows, minlength=len(self._programs))
            self.widths.setdefault(number, {})[access.op] = math.prod(access.active.shape[1:])

    def known_stores(self, allocation: Allocation, dtype: np.dtype) -> list[Write]:
        offsets = distinct(self.stored[self._numbers[allocation]])
        offsets = offsets[self._states[allocation][offsets] == 1]
        return [Stored(offsets, allocation.typed(dtype)[offsets])] if len(offsets) else []

    def _rows(self, access: MemoryAccess) -> np.ndarray:
        """For each active lane, which of the sampled programs it belongs to."""
        within = access.active.positions().reshape(-1) // math.prod(access.active.shape[1:])
        return self._programs.searchsorted(access.frame.programs)[within]


class Sampler:
    def __init__(
        self, simulation: Simulation, call: Call, inputs: dict[str, LazyTensor], rng: np.random.Generator
    ) -> None:
        self._simulation, self._call, self._inputs, self._rng = simulation, call, inputs, rng

    def run(self, most_lanes: float, skips_trips: bool = True, corners: bool = True) -> Sample:
        """Without `corners`, only the last program and one at random run."""
        call, inputs = self._call, self._inputs.values()
        own = [History(np.dtype(buffer.dtype)) for buffer in call.buffers[len(inputs) :]]
        sample = Sample([*(tensor.history for tensor in inputs), *own])
        launches = [step for step in call.steps if isinstance(step, Launch) and 0 not in step.grid]
        chosen = {id(launches[index]) for index in self._some(len(launches), _MOST_LAUNCHES)}
        capacity, certain = Counter[int](), dict[int, bool]()
        for step in call.steps:
            if not isinstance(step, Launch):
                self._host_step(step, sample)
                capacity[step.target.buffer] += step.target.numel
            elif 0 not in step.grid:
                lanes = most_lanes if id(step) in chosen else 0
                for buffer, most, is_certain in self._launch(step, sample, lanes, skips_trips, corners):
                    capacity[buffer] += most
                    certain[buffer] = certain.get(buffer, True) and is_certain
        for view in call.outputs:
            is_new = view.buffer >= len(inputs) and call.buffers[view.buffer].kept is None
            if is_new and capacity[view.buffer] < math.prod(view.distinct_shape):
                sample.shortfall = Shortfall(view.buffer, capacity[view.buffer], certain.get(view.buffer, True))
        return sample

    def _host_step(self, step: Fill | Data | Copy | Sum, sample: Sample) -> None:
        target = step.target
        histories = sample.histories
        write: Write = Unknown()
        plain = [target, step.source] if isinstance(step, Copy) else [target]
        is_plain = all(can_locate(view) and view.dtype == histories[view.buffer].dtype.name for view in plain)
        with np.errstate(all="ignore"):
            match step:
                case Fill(_, value) if is_plain:
                    write = Dense(target, np.array(value).astype(target.dtype))
                case Data(_, content) if is_plain:
                    write = Dense(target, np.frombuffer(content, target.dtype).reshape(target.shape))
                case Copy(_, source) if is_plain:
                    write = Copied(target, source, histories[source.buffer])
        histories[target.buffer] = histories[target.buffer].after(write)

    def _launch(
        self, launch: Launch, sample: Sample, most_lanes: float, skips_trips: bool, corners: bool
    ) -> list[tuple[int, int, bool]]:
        """Returns each buffer that it may write, with the most elements that it seems to, and whether that is sure."""
        kernel, programs = self._simulation.executable(launch), self._programs(launch.grid, corners)
        written = _written_views(kernel, launch)
        if kernel.stray_uses & ~Use.READ:
            written = [View(number, "uint8", 0, (), ()) for number in range(len(self._inputs), len(sample.histories))]
        memory = self._memory() if most_lanes and not kernel.synchronizes else []
        lazy, longest = _LazyMemory(memory, sample, programs, sample.lanes + most_lanes), list[int]()
        repeats, is_cut = is_repeatable(kernel, launch.arguments), not memory
        if memory:
            observers: list[Observer] = [lazy, sample.coverage]
            if any(allocation.units >= 2**31 for allocation in memory):
                observers.append(Overflow())
            trips = partial(self._trips, longest) if skips_trips and repeats else None
            try:
                self._simulation.launch(launch, memory, RunOptions(observers=observers, only=programs, trips=trips))
            except _Enough:
                is_cut = True
        sample.is_cut |= bool(memory) and is_cut
        sample.skips_trips |= bool(longest)
        for view in written:
            is_plain = view.dtype == sample.histories[view.buffer].dtype.name
            sample.histories[view.buffer] = sample.histories[view.buffer].after(
                Unknown.within(view) if is_plain else Unknown()
            )
        for number in lazy.stored if repeats or not is_cut else ():
            history = sample.histories[number]
            sample.histories[number] = history.after(*lazy.known_stores(memory[number], history.dtype))
        count = math.prod(launch.grid)
        return [
            (buffer, *((2**62, False) if is_cut else _capacity(kernel, lazy, buffer, count, math.prod(longest[-4:]))))
            for buffer in {view.buffer for view in written}
        ]

    def _memory(self) -> list[Allocation]:
        return blank_memory(self._call, ((name, tensor.view) for name, tensor in self._inputs.items()))

    def _programs(self, grid: tuple[int, int, int], corners: bool) -> list[int]:
        (x, y, z), count = grid, math.prod(grid)
        if not corners:
            return sorted({count - 1, int(self._rng.integers(count))})
        ends = {i + x * (j + y * k) for i in (0, x - 1) for j in (0, y - 1) for k in (0, z - 1)}
        return sorted({*ends, min(1, count - 1), *self._rng.integers(count, size=1).tolist()})

    def _trips(self, longest: list[int], count: int) -> list[int]:
        if count > _FEW_TRIPS:
            longest.append(count)
        return self._some(count, _FEW_TRIPS)

    def _some(self, count: int, most: int) -> list[int]:
        """All the numbers below `count`, or else the first, the last two and some at random."""
        if count <= most:
            return list(range(count))
        return sorted({0, count - 2, count - 1, *self._rng.integers(count, size=most - 3).tolist()})


def _repeats(offsets: np.ndarray, stored: np.ndarray) -> bool:
    return bool(stored[offsets].any()) or len(distinct([offsets])) < len(offsets)


def _written_views(kernel: Executable, launch: Launch) -> list[View]:
    return [
        argument.base if isinstance(argument, Descriptor) else argument
        for argument, use in zip(launch.arguments, kernel.parameter_uses, strict=True)
        if isinstance(argument, View | Descriptor) and use & ~Use.READ
    ]


def _capacity(kernel: Executable, lazy: _LazyMemory, buffer: int, programs: int, trips: int) -> tuple[int, bool]:
    """The programs that did not run are taken to store no more than the busiest that did.

    That is sure if the busiest filled every lane of every store of the kernel, and none of those is in a loop.
    """
    if buffer not in lazy.counts:
        return 0, False
    counts, widths = lazy.counts[buffer], lazy.widths[buffer]
    if trips > 1:
        return programs * trips * max(sum(widths.values()), int(counts.max())), False
    ops = kernel.module.ops
    stores = [op for op in ops if "store" in op.name or "atomic" in op.name or op.name.startswith("tt.descriptor")]
    repeated = {op for loop in ops if loop.name in ("scf.for", "scf.while") for op in walk([*chain(*loop.regions)])}
    is_sure = len(kernel.module.functions) == 1 and repeated.isdisjoint(stores) and widths.keys() >= set(stores)
    seen = int(counts.sum()) + (programs - len(counts)) * int(counts.max())
    return seen, is_sure and int(counts.max()) == sum(widths.values())
