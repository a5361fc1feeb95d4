"""Checks what a kernel promises the compiler: `multiple_of`, `max_contiguous` and `max_constancy`.

The compiler picks vector widths from these, so a false promise gives misaligned or wrong loads on a GPU.
"""

from collections.abc import Sequence

import numpy as np

from triton_mutate.ir.module import Operation
from triton_mutate.simulator.faults import FalseHint, KernelFault
from triton_mutate.simulator.frame import Frame
from triton_mutate.simulator.observer import Check
from triton_mutate.simulator.values import Pointers, Value, full

_FUNCTIONS = {"tt.divisibility": "multiple_of", "tt.contiguity": "max_contiguous", "tt.constancy": "max_constancy"}


class CompilerHints(Check):
    @staticmethod
    def watches(op: Operation) -> bool:
        return len(op.results) == 1 and bool(_hints(op))

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        _check(op, results[0])


def _hints(op: Operation) -> dict[str, tuple[int, ...]]:
    """The amount along each axis, by the function that made the promise."""
    return {
        _FUNCTIONS[name]: amounts
        for name, amounts in op.attributes.items()
        if name in _FUNCTIONS and isinstance(amounts, tuple) and amounts
    }


def _check(op: Operation, value: Value) -> None:
    step = op.types[0].dtype.itemsize if isinstance(value, Pointers) else 1
    numbers = full(value.addresses(), value.shape) if isinstance(value, Pointers) else value
    if not isinstance(numbers, np.ndarray) or numbers.dtype.kind != "i":
        return
    if numbers.ndim == 1:
        numbers = numbers[:, None]
    elif not isinstance(value, Pointers):
        numbers = full(numbers, next(kind.shape for kind in reversed(op.types) if len(kind.shape) == numbers.ndim - 1))
    for function, amounts in _hints(op).items():
        for axis in range(1, numbers.ndim):
            amount = amounts[min(axis, len(amounts)) - 1]
            along = np.moveaxis(numbers, axis, -1).astype(np.int64)
            steps = np.diff(along)
            if function == "multiple_of":  # it speaks of the first of each run of consecutive values
                if numbers.ndim > 2 and not (steps == step).any():  # no vector is loaded along this axis
                    continue
                starts = np.concatenate([along[..., :1], along[..., 1:][steps != step].reshape(-1)], None)
                broken = starts[starts % max(amount, 1) != 0]
            else:
                within = np.arange(1, along.shape[-1]) % max(amount, 1) != 0
                broken = along[..., 1:][within & (steps != (step if function == "max_contiguous" else 0))]
            if broken.size:
                raise KernelFault(FalseHint(function, amount, None if isinstance(value, Pointers) else int(broken[0])))
