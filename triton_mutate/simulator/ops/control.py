"""Branches, loops and calls.

Programs run in step for as long as they agree. Where they part, each group runs on its own, and the groups' results
are merged again after the branch or loop.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from triton_mutate.ir.dtypes import bits
from triton_mutate.ir.module import Function, Operation
from triton_mutate.simulator.blocks import Waiting, run_block
from triton_mutate.simulator.faults import EndlessFor, EndlessWhile, KernelFault
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.values import Value, lanes, merge, of_programs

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
        trips = -((low - high) // stride)
        if (longest := int(trips.max())) > frame.launch.most_iterations + _LONGEST_FOR:
            raise KernelFault(EndlessFor(longest))
        loop, index = _Loop(op, frame), start
        choose, previous = frame.launch.options.trips, 0
        for trip in [*choose(longest), longest] if choose and not carried else itertools.count():
            if (kept := loop.keep(trips > trip, carried, index, step, trips)) is None:
                return loop.results()
            *state, index, step, trips = kept
            index, previous = index + step * (trip - previous), trip
            carried = yield from run_block(body, loop.frame, [index, *state])
            frame.launch.options.tick(False)

    return run


@implements("scf.while")
def _while(op: Operation) -> Run:
    (test,), (body,) = op.regions

    def run(frame: Frame, *carried: Value) -> Waiting:
        launch, loop = frame.launch, _Loop(op, frame)
        polls = op in launch.kernel.waits
        for _ in range(launch.most_iterations):
            condition, *results = yield from run_block(test, loop.frame, carried)
            if (kept := loop.keep(condition, results)) is None:
                return loop.results()
            carried = yield from run_block(body, loop.frame, kept)
            launch.options.tick(True)
            if polls:
                launch.hooks.call("on_wait", op, loop.frame)
                yield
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
