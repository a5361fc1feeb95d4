"""A kernel, ready to run: what can be known of it beforehand, and the order in which its programs run."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from triton_mutate.ir.concurrency import Concurrency
from triton_mutate.ir.memory_effects import ANYWHERE, USES, Use, parameter_uses
from triton_mutate.ir.module import Block, Function, Module, Operation, walk
from triton_mutate.ir.payload import payload_ops
from triton_mutate.ir.reader import read_module
from triton_mutate.simulator import ops
from triton_mutate.simulator.blocks import finish, run_block
from triton_mutate.simulator.checks import all_checks
from triton_mutate.simulator.choices import program_groups
from triton_mutate.simulator.faults import FaultKind, KernelFault
from triton_mutate.simulator.frame import Frame, LaunchState, RunOptions
from triton_mutate.simulator.memory import Allocation, owner_of
from triton_mutate.simulator.observer import Hooks
from triton_mutate.simulator.scheduler import Scheduler, Waiting
from triton_mutate.simulator.values import Pointers, Value

_BATCH_LANES = 2**17  # how much of the grid runs at once: enough to hide Python's cost, little enough for the cache


class Executable:
    def __init__(self, module: Module) -> None:
        self.module = module
        self._plans: dict[tuple[Any, ...], dict[Block, Any]] = {}  # by what is skipped, and the kinds of observer
        self._checks = [check for check in all_checks() if check.applies(module)]
        self.concurrency = Concurrency(module)
        self.synchronizes = self.concurrency.synchronizes
        self.waits, self.polls = self.concurrency.waits, self.concurrency.polls
        names = {op.name for op in module.ops}
        self.stores_products = bool(names & {"tt.dot", "tt.dot_scaled"}) and Use.WRITE in map(USES.get, names)
        self.makes_pointers = "tt.int_to_ptr" in names
        uses = parameter_uses(module)
        self.parameter_uses = [uses[index] for index in range(len(module.entry.parameters))]
        self.stray_uses = uses[ANYWHERE]  # through pointers that may lead anywhere

    @cached_property
    def only_reduced(self) -> set[str]:
        """The values that are only reduced, whole and by themselves, so the order of their lanes does not matter."""
        taken: dict[bool, set[str]] = {True: set(), False: set()}
        for op in self.module.ops:
            taken[op.name == "tt.reduce" and len(op.operands) == len(op.types[0].shape) == 1].update(op.operands)
        return taken[True] - taken[False]

    @cached_property
    def payload(self) -> frozenset[Operation]:
        return payload_ops(self.module)

    def _uses(self, arguments: Sequence[Value], allocations: dict[int, Allocation]) -> dict[Allocation, Use]:
        """How a launch may use each allocation."""
        uses = dict.fromkeys(allocations.values(), self.stray_uses)
        for index, (kind, value) in enumerate(zip(self.module.entry.parameters, arguments, strict=True)):
            if kind.pointer or kind.descriptor:
                address = int(value.base[0] if isinstance(value, Pointers) else value[0, 0])
                if allocation := allocations.get(owner_of(address)):
                    uses[allocation] |= self.parameter_uses[index]
        return uses

    def _one_by_one(self, frame: Frame, arguments: Sequence[Value]) -> Iterator[tuple[int, Waiting]]:
        """Run programs in step up to where they may first wait, and yield the rest of each one."""
        opening, rest = self._parts
        finish(run_block(opening, frame, arguments))
        for row, program in enumerate(frame.programs.tolist()):
            yield program, ops.control.run_function(rest, frame.narrowed(np.array([row]), frame.values), ())

    @cached_property
    def _parts(self) -> tuple[Block, Function]:
        first, *others = self.module.entry.blocks
        may_wait = (
            any(inner in self.waits or inner.name == "tt.call" for inner in walk([Block(ops=[op])])) for op in first.ops
        )
        cut = next((index for index, found in enumerate(may_wait) if found), len(first.ops) - 1)
        opening = Block(arguments=first.arguments, ops=[*first.ops[:cut], Operation("cf.br")])
        return opening, Function([], [Block(ops=first.ops[cut:]), *others])

    def launch(
        self,
        grid: tuple[int, int, int],
        arguments: Sequence[Value],
        allocations: dict[int, Allocation],
        options: RunOptions,
    ) -> None:
        """Run the grid. Raises `KernelFault` or `CannotSimulate`.

        Tiles may overlap if they store the same values. A GPU's products are the same wherever they lie in a tile, and
        BLAS's are not, so a race among them counts only if it shows with exact products too. Those are slower.
        """
        uses = self._uses(arguments, allocations) if options.only is None and options.checks else {}
        run = partial(self._run, grid, arguments, allocations, uses)
        if not self.stores_products or options.skips_payload:
            return run(options)
        if all(use.is_repeatable for use in uses.values()):
            try:
                return run(options)
            except KernelFault as fault:
                if fault.finding.kind is not FaultKind.RACE:
                    raise
        return run(replace(options, exact_products=True))

    def _run(
        self,
        grid: tuple[int, int, int],
        arguments: Sequence[Value],
        allocations: dict[int, Allocation],
        uses: dict[Allocation, Use],
        options: RunOptions,
    ) -> None:
        tick, only = options.tick, options.only
        count, resident = math.prod(grid), options.hardware.resident_programs
        elements = sum(allocation.units for allocation in allocations.values())
        observers = [*(check() for check in (self._checks if options.checks else ())), *options.observers]
        scheduler = Scheduler()
        observers += [scheduler] if self.waits else []
        plans = self._plans.setdefault((options.skips_payload, *map(type, observers)), {})
        most_iterations = 10_000 + 2 * (elements + min(count, resident))
        state = LaunchState(
            self, grid, allocations, uses, most_iterations, options, observers, Hooks(observers), plans, scheduler
        )
        state.hooks.call("on_launch", state)

        programs = range(count) if only is None else only
        batch = max(1, min(_BATCH_LANES // self.module.largest_tensor, 2**14))

        groups: Iterator[Any] = (programs[first : first + batch] for first in range(0, len(programs), batch))
        if self.concurrency.feels_order and only is None:
            wave = resident if self.waits else max(resident, batch)
            groups = program_groups(count, wave, batch, options.seed)

        def frames() -> Iterator[Frame]:
            for some in groups:
                tick(False)
                yield Frame(state, np.arange(some.start, some.stop) if isinstance(some, range) else np.array(some), {})

        with np.errstate(all="ignore"):
            if self.waits:
                singles = (program for frame in frames() for program in self._one_by_one(frame, arguments))
                scheduler.run(singles, len(programs))
            else:
                for frame in frames():
                    finish(ops.control.run_function(self.module.entry, frame, arguments))
        for allocation in allocations.values():
            allocation.settle()


@lru_cache(maxsize=256)
def load_executable(text: str) -> Executable:
    return Executable(read_module(text))
