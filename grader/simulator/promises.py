"""Checks what a kernel promises the compiler: `multiple_of`, `max_contiguous`, `max_constancy` and `assume`.

The compiler picks vector widths from these, so a false promise gives misaligned or wrong loads on a GPU.
"""

import inspect
import re
from typing import Any

import numpy as np

from triton_mutate.grader.simulator.frame import Frame, Run, implements
from triton_mutate.grader.simulator.ir import Op
from triton_mutate.grader.simulator.values import Pointers, Value, full
from triton_mutate.grader.verdict import Failure, Reason

_HINT = re.compile(r"tt\.(divisibility|contiguity|constancy) = dense<\[?([\d, ]+)\]?>")
_SPELLING = {"divisibility": "multiple_of", "contiguity": "max_contiguous", "constancy": "max_constancy"}


def with_promises(op: Op, run: Run) -> Run:
    """`run`, followed by a check of the hints on the op's result."""
    hints = {kind: [int(each) for each in amounts.split(",")] for kind, amounts in _HINT.findall(op.text)}
    if not hints:
        return run

    def checked(frame: Frame, *operands: Value) -> Value:
        result = run(frame, *operands)
        return _check(op, hints, result) if frame.launch.conduct.checks else result

    def checked_region(frame: Frame, *operands: Value) -> Any:
        results = yield from run(frame, *operands)
        return [_check(op, hints, results[0])] if len(results) == 1 and frame.launch.conduct.checks else results

    return checked_region if inspect.isgeneratorfunction(run) else checked


def _check(op: Op, hints: dict[str, list[int]], value: Value) -> Value:
    step = op.types[0].dtype.itemsize if isinstance(value, Pointers) else 1
    numbers = full(value.addresses(), value.shape) if isinstance(value, Pointers) else value
    if not isinstance(numbers, np.ndarray) or numbers.dtype.kind != "i":
        return value
    if numbers.ndim == 1:
        numbers = numbers[:, None]
    elif not isinstance(value, Pointers):
        numbers = full(numbers, next(kind.shape for kind in reversed(op.types) if len(kind.shape) == numbers.ndim - 1))
    for kind, amounts in hints.items():
        for axis in range(1, numbers.ndim):
            amount = amounts[min(axis, len(amounts)) - 1]
            along = np.moveaxis(numbers, axis, -1).astype(np.int64)
            steps = np.diff(along)
            if kind == "divisibility":  # it speaks of the first of each run of consecutive values
                if numbers.ndim > 2 and not (steps == step).any():  # no vector is loaded along this axis
                    continue
                starts = np.concatenate([along[..., :1], along[..., 1:][steps != step].reshape(-1)], None)
                broken = starts[starts % max(amount, 1) != 0]
            else:
                within = np.arange(1, along.shape[-1]) % max(amount, 1) != 0
                broken = along[..., 1:][within & (steps != (step if kind == "contiguity" else 0))]
            if broken.size:
                found = "an address" if isinstance(value, Pointers) else f"the value {broken[0]}"
                raise Failure(Reason.RUNTIME_ERROR, f"{found} breaks the promise `tl.{_SPELLING[kind]}(..., {amount})`")
    return value


@implements("llvm.intr.assume")
def _assume(op: Op) -> Run:
    def run(frame: Frame, condition: np.ndarray) -> None:
        if frame.launch.conduct.checks and not condition.all():
            raise Failure(Reason.RUNTIME_ERROR, "the condition of `tl.assume` is false")

    return run
