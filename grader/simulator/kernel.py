"""A kernel, ready to run: what can be known of it beforehand, and the order in which its programs run."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from triton_mutate.grader.simulator import ops
from triton_mutate.grader.simulator.blocks import Waiting, finish
from triton_mutate.grader.simulator.frame import Conduct, Frame, Running
from triton_mutate.grader.simulator.ir import Module, Op, read_module, walk
from triton_mutate.grader.simulator.memory import Allocation, owner_of
from triton_mutate.grader.simulator.provenance import ANYWHERE, parameter_uses
from triton_mutate.grader.simulator.races import Detector, Use
from triton_mutate.grader.simulator.values import Pointers, Value

_BATCH_LANES = 2**17  # how much of the grid runs at once: enough to hide Python's cost, little enough for the cache
_RESIDENT_PROGRAMS = 4096  # no GPU keeps more programs running at once, so a wait for a later one never ends


class Executable:
    def __init__(self, module: Module) -> None:
        self.module = module
        used = {name for op in module.ops for name in op.operands}
        atomics = [op for op in module.ops if op.name.startswith("tt.atomic")]
        self.wanted_atomics = {op for op in atomics if not used.isdisjoint(op.results)}
        self.waits: set[Op] = set()  # loops that may wait for another program
        self.polls: set[Op] = set()  # and the ops in them that look at memory to find out
        for loop in (op for op in module.ops if op.name == "scf.while"):
            inside = [op for region in loop.regions for op in walk(region)]
            if polls := {op for op in inside if op in self.wanted_atomics or op.attribute("isVolatile") == "true"}:
                self.waits.add(loop)
                self.polls |= polls
        self.synchronizes = bool(self.wanted_atomics or self.polls)
        self.makes_pointers = any(op.name == "tt.int_to_ptr" for op in module.ops)
        uses = parameter_uses(module)
        self.parameter_uses = [uses[index] for index in range(len(module.entry.parameters))]
        self.stray_uses = uses[ANYWHERE]  # through pointers that may lead anywhere

    def _uses(self, arguments: Sequence[Value], allocations: dict[int, Allocation]) -> dict[Allocation, Use]:
        """How a launch may use each allocation."""
        uses = dict.fromkeys(allocations.values(), self.stray_uses)
        for index, (kind, value) in enumerate(zip(self.module.entry.parameters, arguments, strict=True)):
            if kind.pointer or kind.descriptor:
                address = int(value.base[0] if isinstance(value, Pointers) else value[0, 0])
                if allocation := allocations.get(owner_of(address)):
                    uses[allocation] |= self.parameter_uses[index]
        return uses

    def launch(
        self,
        grid: tuple[int, int, int],
        arguments: Sequence[Value],
        allocations: dict[int, Allocation],
        conduct: Conduct,
    ) -> set[object]:
        """Run the grid, and return the paths taken."""
        tick, only = conduct.tick, conduct.only
        count = math.prod(grid)
        elements = sum(allocation.units for allocation in allocations.values())
        races = Detector(self._uses(arguments, allocations) if only is None and conduct.checks else {}, count)
        running = Running(
            self, grid, allocations, races, 10_000 + 2 * (elements + min(count, _RESIDENT_PROGRAMS)), conduct
        )

        def start(programs: Sequence[int]) -> Waiting:
            tick(False)
            numbers = np.arange(programs.start, programs.stop) if isinstance(programs, range) else np.array(programs)
            return ops.control.run_function(self.module.entry, Frame(running, numbers, {}), arguments)

        programs = range(count) if only is None else only
        batch = 1 if self.waits else max(1, min(_BATCH_LANES // self.module.largest_tensor, 2**14))
        with np.errstate(all="ignore"):
            batches = (start(programs[first : first + batch]) for first in range(0, len(programs), batch))
            if self.waits:
                _take_turns(batches)
            else:
                for each in batches:
                    finish(each)
        for allocation in allocations.values():
            allocation.settle()
        return running.paths


def _take_turns(programs: Iterator[Waiting]) -> None:
    """Run each program until it waits. A wait that nothing ends runs into the limit on iterations."""
    waiting: deque[Waiting] = deque()
    while True:
        if len(waiting) < _RESIDENT_PROGRAMS and (program := next(programs, None)):
            waiting.appendleft(program)
        if not waiting:
            return
        program = waiting.popleft()
        if next(program, program) is None:
            waiting.append(program)


@lru_cache(maxsize=256)
def load_executable(text: str) -> Executable:
    return Executable(read_module(text))
