"""`tl.device_assert` and `tl.device_print`."""

import math

import numpy as np

from triton_mutate.ir.dtypes import bits, is_float
from triton_mutate.ir.module import Operation
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.values import Pointers, Value, full


@implements("tt.assert", "llvm.intr.assume")
def _assert(op: Operation) -> Run:
    """These do nothing by themselves. A check watches them."""
    return lambda frame, condition: None


@implements("tt.print")
def _print(op: Operation) -> Run:
    """One line for each lane, in the format that a GPU prints."""
    prefix, in_hex = op.strings[0], op.attributes.get("hex", False)
    signs = op.attributes["isSigned"]

    def spell(values: np.ndarray, as_address: bool, signed: bool) -> list[str]:
        if in_hex or as_address:
            return [f"0x{item:0{2 * values.itemsize}x}" for item in bits(values).tolist()]
        if is_float(values.dtype):
            return [f"{item:f}" for item in values.astype(np.float64).tolist()]
        return [str(int(item)) for item in (values if signed else bits(values)).tolist()]

    def run(frame: Frame, *operands: Value) -> None:
        x, y, _ = frame.launch.grid
        for row, program in enumerate(frame.programs.tolist() if frame.launch.options.prints else ()):
            pid = f"pid ({program % x}, {program // x % y}, {program // (x * y)})"
            if not operands:
                print(pid + prefix)
            for number, (value, kind) in enumerate(zip(operands, op.types, strict=False)):
                values = full(
                    value.addresses() if isinstance(value, Pointers) else value, kind.shape, len(frame.programs)
                )
                texts = spell(values[row].reshape(-1), kind.pointer, signs[number] == 1)
                label = prefix + f"(operand {number}) " * (len(operands) > 1)
                for lane, text in zip(np.ndindex(kind.shape), texts, strict=True):
                    index = ", ".join(
                        f"{at:{math.ceil(math.log10(side))}}" for at, side in zip(lane, kind.shape, strict=True)
                    )
                    print(f"{pid} idx ({index}){label}{text}")

    return run
