"""Checks that no overflow changes the address of an unmasked lane, even where that lands in bounds.

Beside each integer that has wrapped round, it keeps the value that was meant. That follows sums, products and changes
of shape into a pointer. Any other op, such as a remainder or an xor, takes the bits as they are, so hashes may wrap.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from triton_mutate.ir.module import Operation
from triton_mutate.simulator.faults import BadElement, FaultKind
from triton_mutate.simulator.frame import Frame
from triton_mutate.simulator.messages import describe, describe_lane
from triton_mutate.simulator.observer import MemoryAccess, Observer
from triton_mutate.simulator.values import Value

_ARITHMETIC = {"arith.addi": np.add, "arith.subi": np.subtract, "arith.muli": np.multiply, "arith.shli": np.left_shift}
_REMEMBERED = 256  # a hash wraps at every step
_FOLLOWED = frozenset("arith.extsi arith.extui tt.splat tt.broadcast tt.expand_dims".split())


class WrappedOffset(BadElement):
    kind = FaultKind.OUT_OF_BOUNDS


@describe.register
def _wrapped(finding: WrappedOffset) -> str:
    return (
        f"{describe_lane(finding.lane)} goes to offset {finding.offset} of {finding.region.name}, since its offset "
        "overflowed 32 bits. Cast to `tl.int64` before multiplying"
    )


class Overflow(Observer):
    def __init__(self) -> None:
        self._wrapped: dict[int, tuple[Value, np.ndarray]] = {}  # by id, with what was meant less what it is

    @staticmethod
    def watches(op: Operation) -> bool:
        kind = op.types[-1] if op.types else None
        is_index = bool(kind and (kind.pointer or kind.element in ("i32", "i64")))
        return op.name == "tt.addptr" or (is_index and (op.name in _ARITHMETIC or op.name in _FOLLOWED))

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        result, errors = results[0], [self._error_of(operand) for operand in operands]
        error: Any
        if op.name in _ARITHMETIC:
            meant = (operand.astype(np.int64) + error for operand, error in zip(operands, errors, strict=True))
            error = _ARITHMETIC[op.name](*meant) - result
        elif op.name == "arith.extui":  # an unsigned offset has room up to 2^32
            error = np.where(errors[0], operands[0] + np.int64(errors[0]) - result, 0)
        elif op.name == "tt.addptr":
            error = errors[0] + errors[1]
        elif op.name == "tt.splat":
            error = np.reshape(errors[0], (-1, *(1,) * len(op.types[-1].shape)))
        elif op.name == "tt.expand_dims" and np.ndim(errors[0]):
            error = np.expand_dims(errors[0], op.attributes["axis"] + 1)
        else:
            error = errors[0]
        if np.any(error):
            self._wrapped[id(result)] = result, error
            if len(self._wrapped) > _REMEMBERED:
                del self._wrapped[next(iter(self._wrapped))]

    def _error_of(self, value: Value) -> Any:
        if id(value) not in self._wrapped:
            return 0
        self._wrapped[id(value)] = entry = self._wrapped.pop(id(value))  # now the last to be forgotten
        return entry[1]

    def before_access(self, access: MemoryAccess) -> None:
        error = self._error_of(access.frame.values[access.op.operands[0]])
        if np.ndim(error) == len(access.active.shape) and (bad := access.active.pick(error) != 0).any():
            raise access.fault(WrappedOffset, bad)
