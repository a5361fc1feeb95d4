"""Checks that the arithmetic of a `tl.reduce` gives the same whichever operand comes first, since a GPU mixes them.

A function that only chooses between its operands may leave ties open on purpose, as `tl.argmax` can. It is not checked
here, but gets its lanes in a shuffled order.
"""

from collections.abc import Sequence

import ml_dtypes
import numpy as np

from triton_mutate.ir.dtypes import is_float
from triton_mutate.ir.module import Operation, walk
from triton_mutate.simulator import regions
from triton_mutate.simulator.faults import KernelFault, NotCommutative
from triton_mutate.simulator.floats import double
from triton_mutate.simulator.frame import Frame
from triton_mutate.simulator.observer import Check
from triton_mutate.simulator.values import Value

_ARITHMETIC = {"arith.addf", "arith.subf", "arith.mulf", "arith.divf", "math.fma"}
_CHOOSING = {"arith.select", "scf.if"}


class Commutativity(Check):
    @staticmethod
    def watches(op: Operation) -> bool:
        names = [inner.name for inner in walk(op.regions[0])][:-1] if op.name == "tt.reduce" else []
        is_plain = names in (["arith.addf"], ["arith.mulf"])
        return not is_plain and not _ARITHMETIC.isdisjoint(names) and _CHOOSING.isdisjoint(names)

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        inputs = [abs(double(part)) for part in operands if is_float(part.dtype)]
        scale = max((part.max(initial=0, where=np.isfinite(part)) for part in inputs), default=0)
        for result, swapped in zip(results, regions.reduce(op, frame, operands, swapped=True), strict=True):
            if not is_float(result.dtype):
                continue
            rounding = max(1e-3, 32 * float(ml_dtypes.finfo(result.dtype).eps))
            one, other = double(result), double(swapped)
            if (differ := abs(one - other) > rounding * (scale + abs(one) + abs(other))).any():
                raise KernelFault(NotCommutative(float(one[differ][0]), float(other[differ][0])))
