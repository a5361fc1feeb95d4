"""Runs a block of ops.

Everything that can hold a loop is a generator, which yields when its program waits for another one.
"""

import inspect
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from triton_mutate.base.errors import CannotSimulate, LocatedError, Unsupported
from triton_mutate.ir.module import Block, Operation
from triton_mutate.simulator.frame import BUILDERS, Frame, Run
from triton_mutate.simulator.observer import Observer
from triton_mutate.simulator.scheduler import Waiting
from triton_mutate.simulator.values import Value

# An op, the values that it takes, what runs it, whether that may wait, who watches it, and the values that die with it.
_Step = tuple[Operation, list[str], Run, bool, list[int], list[str]]
TERMINATORS = frozenset(
    """
    scf.yield scf.condition tt.return tt.reduce.return tt.scan.return tt.map_elementwise.return cf.br cf.cond_br
    """.split()
)


def run_block(block: Block, frame: Frame, arguments: Sequence[Value] = ()) -> Waiting:
    """Run up to the block's terminator, and return the terminator's operands."""
    launch, values = frame.launch, frame.values
    if block not in launch.plans:
        launch.plans[block] = _plan(
            block, launch.observers, launch.kernel.payload if launch.options.skips_payload else ()
        )
    steps, returned = launch.plans[block]
    values.update(zip(block.arguments, arguments, strict=True))
    launch.hooks.call("on_block", block, frame)
    for op, inputs, run, waits, watchers, dead in steps:
        try:
            operands = [values[name] for name in inputs]
            result = run(frame, *operands)
            if waits:
                values.update(zip(op.results, (yield from result), strict=True))
            elif len(op.results) == 1:
                values[op.results[0]] = result
            elif op.results:
                values.update(zip(op.results, result, strict=True))
            for number in watchers:
                results = [values[name] for name in op.results]
                launch.observers[number].after_op(op, frame, operands[: len(op.operands)], results)
        except LocatedError as error:
            if error.line is None:
                error.file, error.line = op.file, op.line
            raise
        del operands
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


def _plan(block: Block, observers: Sequence[Observer], skipped: Container[Operation]) -> tuple[list[_Step], list[str]]:
    ops = block.ops
    last = ops[-1] if ops and ops[-1].name in TERMINATORS else None
    returned = last.operands if last else []
    # Later blocks may use the values of one that branches.
    local = set() if last and last.name.startswith("cf.") else {name for op in ops for name in op.results}
    needed, steps = set(returned), []
    for op in reversed(ops[:-1] if last else ops):
        run = _blank(op) if op in skipped else _build(op)
        inputs = op.operands + (op.fused.operands if op.fused else [])
        used = {*inputs, *op.captured}
        watchers = [number for number, observer in enumerate(observers) if observer.watches(op)]
        dead = [*(used.union(op.results) & local) - needed]
        steps.append((op, inputs, run, inspect.isgeneratorfunction(run), watchers, dead))
        needed |= used
    return steps[::-1], returned


def _blank(op: Operation) -> Run:
    zeros = np.zeros((1,) * (len(op.types[-1].shape) + 1), op.types[-1].dtype)
    return lambda frame, *operands: zeros


def _build(op: Operation) -> Run:
    try:
        if op.name not in BUILDERS:
            raise Unsupported(f"the simulator lacks the op `{op.name}`")
        return BUILDERS[op.name](op)
    except CannotSimulate as gap:
        gap.file, gap.line = op.file, op.line
        raise
