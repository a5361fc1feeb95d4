"""Checks `tl.device_assert` and `tl.assume`."""

from collections.abc import Sequence

import numpy as np

from triton_mutate.ir.module import Operation
from triton_mutate.simulator.faults import FailedAssertion, FalseAssumption, KernelFault
from triton_mutate.simulator.frame import Frame
from triton_mutate.simulator.observer import Check
from triton_mutate.simulator.values import Value


class Assertions(Check):
    @staticmethod
    def watches(op: Operation) -> bool:
        return op.name in ("tt.assert", "llvm.intr.assume")

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        condition = operands[0]
        if condition.all():
            return
        if op.name == "tt.assert":
            raise KernelFault(FailedAssertion(frame.lane(np.argwhere(~condition)[0]), op.strings[0]))
        raise KernelFault(FalseAssumption())
