"""The state of a running launch, and the table of the IR's ops."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from triton_mutate.grader.simulator.ir import Op
from triton_mutate.grader.simulator.memory import Allocation
from triton_mutate.grader.simulator.races import Detector
from triton_mutate.grader.simulator.values import Value, of_programs

if TYPE_CHECKING:
    from triton_mutate.grader.simulator.kernel import Executable

# An op is implemented by a builder. It reads the op's attributes once, and returns the function that runs it:
# `run(frame, *operands)`, which returns the result, or a sequence of them if the op has not exactly one.
Run = Callable[..., Any]
Builder = Callable[[Op], Run]
BUILDERS: dict[str, Builder] = {}


def implements(*names: str) -> Callable[[Builder], Builder]:
    def register(builder: Builder) -> Builder:
        BUILDERS.update(dict.fromkeys(names, builder))
        return builder

    return register


@dataclass(frozen=True)
class Conduct:
    """How to run a launch."""

    tick: Callable[[bool], None] = lambda waiting: None  # called often, with whether a `while` is running; may raise
    checks: bool = True  # without them, whatever a GPU would most likely survive goes on
    prints: bool = False
    exact_products: bool = False  # `tl.dot` adds up in fp64, and rounds once
    only: Sequence[int] | None = None  # some of the programs, with no check for races
    relocations: Sequence[tuple[int, int, int]] = ()  # a real address, a length, and the simulator's address for it


@dataclass(eq=False)
class Running:
    """What all the programs of a launch share."""

    kernel: "Executable"
    grid: tuple[int, int, int]
    allocations: dict[int, Allocation]
    races: Detector
    most_iterations: int  # a loop that runs for longer than this is taken to be endless
    conduct: Conduct
    paths: set[object] = field(default_factory=set)  # the blocks that ran, and the ways that selections went

    def program_name(self, program: int) -> str:
        x, y, z = self.grid
        ids = (program % x, program // x % y, program // (x * y))[: 3 if z > 1 else 2 if y > 1 else 1]
        return f"program {ids if len(ids) > 1 else ids[0]}"


@dataclass(slots=True, eq=False)
class Frame:
    """Programs that are at the same point of a function, and their values."""

    launch: Running
    programs: np.ndarray
    values: dict[str, Value]

    def narrowed(self, rows: np.ndarray, names: Iterable[str]) -> "Frame":
        """Some of these programs, with the values that they still need."""
        return Frame(self.launch, self.programs[rows], {name: of_programs(self.values[name], rows) for name in names})

    def lane_name(self, index: Sequence[Any]) -> str:
        """Describe an index into a value."""
        row, *lane = map(int, index)
        program = self.launch.program_name(int(self.programs[row]))
        return f"{program}, lane {lane if len(lane) > 1 else lane[0]}," if lane else program
