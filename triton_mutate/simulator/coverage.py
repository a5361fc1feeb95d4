"""Notes which way a kernel's branches went."""

from collections.abc import Sequence

from triton_mutate.ir.module import Block, Operation
from triton_mutate.simulator.frame import Frame
from triton_mutate.simulator.observer import Observer
from triton_mutate.simulator.values import Value


class Coverage(Observer):
    def __init__(self) -> None:
        self.paths: set[object] = set()  # the blocks that ran, and each `select` with a side that it took

    def on_block(self, block: Block, frame: Frame) -> None:
        self.paths.add(block)

    @staticmethod
    def watches(op: Operation) -> bool:
        return op.name == "arith.select"

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        condition = operands[0]
        if condition.ndim == 1:  # the compiler makes these of small branches
            self.paths.update((op, taken) for taken in (condition.all(), condition.any()))
