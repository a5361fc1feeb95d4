"""Branches, loops and calls.

Programs run in step for as long as they agree. Where they part, each group runs on its own, and the groups' results
are merged again after the branch or loop.
"""

import contextlib
import itertools
from collections.abc import Sequence

import numpy as np

from triton_mutate.ir.dtypes import bits
from triton_mutate.ir.module import Function, Operation
from triton_mutate.simulator.blocks import run_block
from triton_mutate.simulator.faults import EndlessFor, EndlessWhile, KernelFault, PlainWait
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.scheduler import Waiting
from triton_mutate.simulator.values import Pointers, Value, lanes, merge, of_programs

_LONGEST_FOR = 2**22  # a `for` loop may count to this even over a tiny input

Pieces = list[tuple[np.ndarray, Sequence[Value]]]  # what groups of programs computed, with each group's rows


def _merged(pieces: Pieces, frame: Frame) -> Sequence[Value]:
    if len(pieces) == 1:
        return pieces[0][1]
    count = len(frame.programs)
    return [merge([(rows, values[index]) for rows, values in pieces], count) for index in range(len(pieces[0][1]))]


def _agree(condition: np.ndarray) -> bool:
    return len(condition) == 1 or np.count_nonzero(condition) in (0, len(condition))


@implements("scf.if")
def _if(op: Operation) -> Run:
    branches = {True: op.regions[0][0], False: op.regions[1][0]}

    def run(frame: Frame, condition: np.ndarray) -> Waiting:
        if _agree(condition):
            return (yield from run_block(branches[bool(condition[0])], frame))
        pieces: Pieces = []
        for taken, block in branches.items():
            (rows,) = (condition == taken).nonzero()
            pieces.append((rows, (yield from run_block(block, frame.narrowed(rows, block.free)))))
        return _merged(pieces, frame)

    return run


class _Loop:
    """The programs that are still in a loop, and the results of those that have left."""

    def __init__(self, op: Operation, frame: Frame) -> None:
        self._op, self._outer = op, frame
        self.frame = frame
        self._rows = lanes(len(frame.programs))
        self._left: Pieces = []

    def keep(self, staying: np.ndarray, results: Sequence[Value], *more: Value) -> list[Value] | None:
        """Let the other programs leave with their `results`. Returns those and `more` for the rest, if any stay."""
        if not _agree(staying):
            self._left.append((self._rows[~staying], [of_programs(value, ~staying) for value in results]))
            self._rows, self.frame = self._rows[staying], self.frame.narrowed(staying, self._op.captured)
            return [of_programs(value, staying) for value in (*results, *more)]
        if staying[0]:
            return [*results, *more]
        self._left.append((self._rows, results))
        return None

    def results(self) -> Sequence[Value]:
        return _merged(self._left, self._outer)


@implements("scf.for")
def _for(op: Operation) -> Run:
    body, is_unsigned = op.regions[0][0], "unsigned" in op.keywords

    def run(frame: Frame, start: np.ndarray, stop: np.ndarray, step: np.ndarray, *carried: Value) -> Waiting:
        low, high, stride = ((bits(bound) if is_unsigned else bound).astype(np.int64) for bound in (start, stop, step))
        if ((stride <= 0) & (low < high)).any():
            raise KernelFault(EndlessFor(None))
        trips = -((low - high) // np.maximum(stride, 1))  # a step that is negative only at run time still counts up
        if (longest := int(trips.max())) > frame.launch.most_iterations + _LONGEST_FOR:
            raise KernelFault(EndlessFor(longest))
        loop, index = _Loop(op, frame), start
        choose, previous = frame.launch.options.trips, 0
        frame.launch.hooks.call("on_loop", op, frame, trips)
        may_skip = not carried or frame.launch.options.skips_any_trips
        for trip in [*choose(longest), longest] if choose and may_skip else itertools.count():
            if (kept := loop.keep(trips > trip, carried, index, step, trips)) is None:
                return loop.results()
            *state, index, step, trips = kept
            index, previous = index + step * (trip - previous), trip
            carried = yield from run_block(body, loop.frame, [index, *state])
            frame.launch.options.tick(False)

    return run


def _same(before: Sequence[Value], after: Sequence[Value], indices: list[int]) -> bool:
    def raw(value: Value) -> np.ndarray:
        return value.addresses() if isinstance(value, Pointers) else bits(value)

    return all((raw(before[index]) == raw(after[index])).all() for index in indices)


@implements("scf.while")
def _while(op: Operation) -> Run:
    (test,), (body,) = op.regions

    def run(frame: Frame, *carried: Value) -> Waiting:
        launch, loop = frame.launch, _Loop(op, frame)
        concurrency = launch.kernel.concurrency
        polls, is_idle = op in concurrency.waits, op in concurrency.idle_loops
        state = concurrency.loop_state[op] if polls or is_idle else []
        for number in range(1, launch.most_iterations + 1):
            before, programs = carried, loop.frame.programs
            with launch.scheduler.trip(op, frame) if polls else contextlib.nullcontext() as trip:
                condition, *results = yield from run_block(test, loop.frame, carried)
                if (kept := loop.keep(condition, results)) is not None:
                    carried = yield from run_block(body, loop.frame, kept)
            if kept is None:
                if polls and launch.scheduler.interrupts():
                    yield None
                return loop.results()
            launch.options.tick(True)
            if trip:
                launch.hooks.call("on_wait", op, loop.frame)
                repeats = _same(before, carried, state) and trip.saw_what_is_there()
                yield trip if repeats else None
            elif is_idle and number % 64 == 0 and programs is loop.frame.programs and _same(before, carried, state):
                raise KernelFault(PlainWait(loop.frame.lane()))
        raise KernelFault(EndlessWhile(loop.frame.lane(), launch.most_iterations))

    return run


@implements("tt.call")
def _call(op: Operation) -> Run:
    name = op.symbol or ""

    def run(frame: Frame, *arguments: Value) -> Waiting:
        function = frame.launch.kernel.module.functions[name]
        return (yield from run_function(function, Frame(frame.launch, frame.programs, {}), arguments))

    return run


def run_function(function: Function, frame: Frame, arguments: Sequence[Value]) -> Waiting:
    """Run a function's blocks. An early `return` splits the programs, which then stay apart."""
    pieces: Pieces = []
    pending = [(lanes(len(frame.programs)), frame, function.blocks[0], arguments)]
    while pending:
        rows, group, block, arguments = pending.pop()
        operands = yield from run_block(block, group, arguments)
        exit_op = block.ops[-1]
        if exit_op.name == "tt.return":
            pieces.append((rows, operands))
            continue
        frame.launch.options.tick(True)
        conditional = exit_op.name == "cf.cond_br"
        condition = operands.pop(0) if conditional else np.ones(1, bool)
        for taken, successor in zip((True, False), exit_op.successors, strict=False):
            arguments, operands = operands[: successor.passed], operands[successor.passed :]
            following = next(other for other in function.blocks if other.label == successor.label)
            if not _agree(condition):
                chosen = condition == taken
                narrowed = [of_programs(value, chosen) for value in arguments]
                pending.append((rows[chosen], group.narrowed(chosen, group.values), following, narrowed))
            elif condition[0] == taken:
                pending.append((rows, group, following, arguments))
    return _merged(pieces, frame)
