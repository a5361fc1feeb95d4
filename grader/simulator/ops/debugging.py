"""`tl.device_assert` and `tl.device_print`."""

import math
import re

import numpy as np

from triton_mutate.grader.simulator.dtypes import bits, is_float
from triton_mutate.grader.simulator.frame import Frame, Run, implements
from triton_mutate.grader.simulator.ir import Op, unescape
from triton_mutate.grader.simulator.values import Pointers, Value, full
from triton_mutate.grader.verdict import Failure, Reason


@implements("tt.assert")
def _assert(op: Op) -> Run:
    def run(frame: Frame, condition: np.ndarray) -> None:
        if frame.launch.conduct.checks and not condition.all():
            who = frame.lane_name(np.argwhere(~condition)[0])
            raise Failure(Reason.RUNTIME_ERROR, f"{who} fails a device assertion: {unescape(op.strings[0])}")

    return run


@implements("tt.print")
def _print(op: Op) -> Run:
    """One line for each lane, in the format that a GPU prints."""
    prefix, in_hex = unescape(op.strings[0]), op.attribute("hex") == "true"
    signs = re.findall(r"\d", op.text.partition("array<i32")[2].partition(">")[0])

    def spell(values: np.ndarray, as_address: bool, signed: bool) -> list[str]:
        if in_hex or as_address:
            return [f"0x{each:0{2 * values.itemsize}x}" for each in bits(values).tolist()]
        if is_float(values.dtype):
            return [f"{each:f}" for each in values.astype(np.float64).tolist()]
        return [str(int(each)) for each in (values if signed else bits(values)).tolist()]

    def run(frame: Frame, *operands: Value) -> None:
        x, y, _ = frame.launch.grid
        for row, program in enumerate(frame.programs.tolist() if frame.launch.conduct.prints else ()):
            pid = f"pid ({program % x}, {program // x % y}, {program // (x * y)})"
            if not operands:
                print(pid + prefix)
            for number, (value, kind) in enumerate(zip(operands, op.types, strict=False)):
                values = full(
                    value.addresses() if isinstance(value, Pointers) else value, kind.shape, len(frame.programs)
                )
                texts = spell(values[row].reshape(-1), kind.pointer, signs[number] == "1")
                label = prefix + f"(operand {number}) " * (len(operands) > 1)
                for lane, text in zip(np.ndindex(kind.shape), texts, strict=True):
                    index = ", ".join(
                        f"{each:{math.ceil(math.log10(side))}}" for each, side in zip(lane, kind.shape, strict=True)
                    )
                    print(f"{pid} idx ({index}){label}{text}")

    return run
