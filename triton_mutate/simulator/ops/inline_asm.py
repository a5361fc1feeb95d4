"""`tl.inline_asm_elementwise`: how tensors reach the registers of a piece of PTX, and come back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from triton_mutate.base.errors import Unsupported
from triton_mutate.ir.module import Operation, Type
from triton_mutate.ir.ptx import Instruction, Register, read_ptx
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.ptx.machine import cast_bits, compile_instruction, load, pack, split
from triton_mutate.simulator.values import Pointers, Value, full

_NO_EFFECT = ("griddepcontrol", "nanosleep")  # since launches run one after another, and time does not pass


def _is_barrier(instruction: Instruction) -> bool:
    is_plain = instruction.operands == (0,) and not instruction.guard
    return instruction.name in ("bar", "barrier") and "sync" in instruction.modifiers and is_plain


def _dtype(kind: Type) -> np.dtype:
    return np.dtype(np.int64) if kind.pointer else kind.dtype


def _per_register(kind: Type, group: int) -> int:
    """Of the `group` of elements that the assembly takes at once, narrow ones share registers of 32 bits."""
    return min(max(4 // _dtype(kind).itemsize, 1), group)


def _to_registers(value: np.ndarray, kind: Type, group: int, programs: int) -> list[np.ndarray]:
    if group == 1:
        return [value]
    flat = full(value, kind.shape, programs).reshape(programs, -1)
    flat = np.pad(flat, ((0, 0), (0, -kind.numel % group))) if kind.numel % group else flat
    elements, count = [flat[:, index::group] for index in range(group)], _per_register(kind, group)
    return [pack(elements[first : first + count]) for first in range(0, group, count)]


def _from_registers(registers: Sequence[np.ndarray], kind: Type, group: int, programs: int) -> np.ndarray:
    if group == 1:
        value = cast_bits(registers[0], _dtype(kind))
        return value.reshape((1,) * (len(kind.shape) + 1)) if value.size == 1 else value
    shape = (programs, -(-kind.numel // group))
    elements = [np.broadcast_to(part, shape) for register in registers for part in split(register, _dtype(kind))]
    return np.stack(elements, -1).reshape(programs, -1)[:, : kind.numel].reshape(programs, *kind.shape)


@implements("tt.elementwise_inline_asm")
def _inline_assembly(op: Operation) -> Run:
    group, sources, results = (
        op.attributes["packed_element"],
        op.types[: len(op.operands)],
        op.types[len(op.operands) :],
    )
    constraints = [word for word in op.attributes["constraints"].replace(" ", "").split(",") if word[:1] not in "~"]
    instructions = read_ptx(op.strings[0], len(constraints))
    has_barrier = any(map(_is_barrier, instructions))
    steps = [
        compile_instruction(line) for line in instructions if line.name not in _NO_EFFECT and not _is_barrier(line)
    ]
    is_packable = group == 1 or (
        0 < group <= 64 and group & group - 1 == 0 and all(k.element != "i1" for k in op.types)
    )
    counts = [group // _per_register(kind, group) for kind in (*results, *sources)] if is_packable else []
    outputs = sum(counts[: len(results)])
    if not is_packable or sum(counts) != len(constraints):
        raise Unsupported("the simulator lacks inline assembly whose constraints do not match its packed tensors")
    # An input whose constraint is a number shares that output's register.
    inputs = [
        (f"${number}", f"${word}") if word.isdecimal() else (f"${number}",)
        for number, word in enumerate(constraints[outputs:], outputs)
    ]

    def run(frame: Frame, *operands: Value) -> Any:
        programs = len(frame.programs)
        arrays = [operand.addresses() if isinstance(operand, Pointers) else operand for operand in operands]
        given = [part for tile in zip(arrays, sources, strict=True) for part in _to_registers(*tile, group, programs)]
        registers = {name: value for names, value in zip(inputs, given, strict=True) for name in names}
        for step in steps:
            step(registers)
        if has_barrier:
            frame.launch.hooks.call("on_barrier", frame.programs)
        names, values = (Register(f"${number}") for number in range(outputs)), []
        for kind, count in zip(results, counts, strict=False):
            dtype = np.dtype(f"u{_dtype(kind).itemsize * group // count}")
            value = _from_registers([load(registers, next(names), dtype) for _ in range(count)], kind, group, programs)
            values.append(Pointers.at(value, kind.shape) if kind.pointer else value)
        return values[0] if len(values) == 1 else values

    return run
