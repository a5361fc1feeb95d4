"""Runs a block of ops.

Everything that can hold a loop is a generator, which yields when its program waits for another one.
"""

import inspect
from collections.abc import Generator, Sequence
from typing import Any

from triton_mutate.grader.simulator.frame import BUILDERS, Frame, Run
from triton_mutate.grader.simulator.ir import Block, Op
from triton_mutate.grader.simulator.promises import with_promises
from triton_mutate.grader.simulator.values import Value
from triton_mutate.grader.verdict import Stop, Undecided, Unsupported

Waiting = Generator[None, None, Any]
_TERMINATORS = frozenset(
    """
    scf.yield scf.condition tt.return tt.reduce.return tt.scan.return tt.map_elementwise.return cf.br cf.cond_br
    """.split()
)


def run_block(block: Block, frame: Frame, arguments: Sequence[Value] = ()) -> Waiting:
    """Run up to the block's terminator, and return the terminator's operands."""
    if block.plan is None:
        block.plan = _plan(block)
    steps, returned = block.plan
    frame.launch.paths.add(block)
    values = frame.values
    values.update(zip(block.arguments, arguments, strict=True))
    for op, run, waits, dead in steps:
        try:
            result = run(frame, *[values[name] for name in op.operands])
            if waits:
                values.update(zip(op.results, (yield from result), strict=True))
            elif len(op.results) == 1:
                values[op.results[0]] = result
            elif op.results:
                values.update(zip(op.results, result, strict=True))
        except Stop as stop:
            if stop.line is None:
                stop.file, stop.line = op.file, op.line
            raise
        for name in dead:  # so that the next op reuses memory that is still in the cache
            del values[name]
    return [values[name] for name in returned]


def finish(running: Waiting) -> Any:
    """Run code that has nobody to wait for."""
    try:
        while True:
            next(running)
    except StopIteration as stop:
        return stop.value


def _plan(block: Block) -> tuple[list[tuple[Op, Run, bool, list[str]]], list[str]]:
    ops = block.ops
    last = ops[-1] if ops and ops[-1].name in _TERMINATORS else None
    returned = last.operands if last else []
    # Later blocks may use the values of one that branches.
    local = set() if last and last.name.startswith("cf.") else {name for op in ops for name in op.results}
    needed, steps = set(returned), []
    for op in reversed(ops[:-1] if last else ops):
        run = _build(op)
        used = {*op.operands, *op.captured}
        steps.append((op, run, inspect.isgeneratorfunction(run), [*(used.union(op.results) & local) - needed]))
        needed |= used
    return steps[::-1], returned


def _build(op: Op) -> Run:
    try:
        if op.name not in BUILDERS:
            raise Unsupported(f"the simulator lacks the op `{op.name}`")
        return with_promises(op, BUILDERS[op.name](op))
    except Undecided as gap:
        gap.file, gap.line = op.file, op.line
        raise
