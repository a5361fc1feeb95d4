"""The state of a running launch, and the table of the IR's ops."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Block, Operation
from triton_mutate.simulator.faults import Lane
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.observer import Hooks, Observer
from triton_mutate.simulator.values import Value, of_programs

if TYPE_CHECKING:
    from triton_mutate.simulator.kernel import Executable
    from triton_mutate.simulator.scheduler import Scheduler

# An op is implemented by a builder. It reads the op's attributes once, and returns the function that runs it:
# `run(frame, *operands)`, which returns the result, or a sequence of them if the op has not exactly one.
Run = Callable[..., Any]
Builder = Callable[[Operation], Run]
BUILDERS: dict[str, Builder] = {}


def implements(*names: str) -> Callable[[Builder], Builder]:
    def register(builder: Builder) -> Builder:
        BUILDERS.update(dict.fromkeys(names, builder))
        return builder

    return register


@dataclass(frozen=True)
class Hardware:
    """What a launch's results may depend on, besides its IR and its arguments."""

    num_warps: int = 4
    fp_fusion: bool = True
    capability: int = 90
    resident_programs: int = 4096  # how many are sure to run at once, so a wait for a later one may never end
    # Before Triton 3.8, `tl.histogram` counts a value modulo its number of bins, or modulo this if that is more.
    histogram_period: int | None = None
    dependent_launch: bool = False  # it may start before the launch before it has ended


@dataclass(frozen=True)
class RunOptions:
    """How to run a launch."""

    tick: Callable[[bool], None] = lambda waiting: None  # called often, with whether a `while` is running; may raise
    checks: bool = True  # without them, whatever a GPU would most likely survive goes on
    observers: Sequence[Observer] = ()  # besides the checks
    hardware: Hardware = Hardware()
    seed: int = 0  # of the choices that Triton leaves open
    exact_products: bool = False  # `tl.dot` adds up in fp64, and rounds once
    # The stored floats are not worked out. If no memory is both read and written, that misses no fault, but a race may
    # be one between equal values.
    skips_payload: bool = False
    only: Sequence[int] | None = None  # some of the programs, with no check for races
    trips: Callable[[int], Sequence[int]] | None = None  # which of its trips a `for` loop runs, if it carries no value
    # Also if it carries some. Values are then wrong, which leaves only the amount of work worth knowing.
    skips_any_trips: bool = False
    relocations: Sequence[tuple[int, int, int]] = ()  # a real address, a length, and the simulator's address for it


@dataclass(eq=False)
class LaunchState:
    """What all the programs of a launch share."""

    kernel: "Executable"
    grid: tuple[int, int, int]
    allocations: dict[int, Allocation]
    uses: dict[Allocation, Use]  # how the kernel may use each; empty unless the whole grid runs with checks
    most_iterations: int  # a loop that runs for longer than this is taken to be endless
    options: RunOptions
    observers: Sequence[Observer]
    hooks: Hooks
    plans: dict[Block, Any]  # how to run each block under such observers, worked out on first use
    scheduler: "Scheduler"

    def program_ids(self, program: int) -> tuple[int, ...]:
        return program_ids(self.grid, program)


def program_ids(grid: tuple[int, int, int], program: int) -> tuple[int, ...]:
    """Along each axis that the grid has."""
    x, y, z = grid
    return (program % x, program // x % y, program // (x * y))[: 3 if z > 1 else 2 if y > 1 else 1]


@dataclass(slots=True, eq=False)
class Frame:
    """Programs that are at the same point of a function, and their values."""

    launch: LaunchState
    programs: np.ndarray
    values: dict[str, Value]

    def narrowed(self, rows: np.ndarray, names: Iterable[str]) -> "Frame":
        """Some of these programs, with the values that they still need."""
        return Frame(self.launch, self.programs[rows], {name: of_programs(self.values[name], rows) for name in names})

    def lane(self, index: Sequence[Any] = (0,)) -> Lane:
        """The program and the lane at an index into a value."""
        row, *within = map(int, index)
        return Lane(self.launch.program_ids(int(self.programs[row])), tuple(within))
