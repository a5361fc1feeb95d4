"""Registers, PTX's types, and the table of its instructions.

A register is an array of unsigned integers with one for each lane, or of bools. An instruction reads those bits as its
own type, cut or padded to that width.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from triton_mutate.base.errors import Unsupported
from triton_mutate.ir.dtypes import IR_DTYPES, bits, is_float
from triton_mutate.ir.ptx import Instruction, Operand, Register

Function = Callable[..., np.ndarray]
Registers = dict[str, np.ndarray]
FLOATS = {name: IR_DTYPES[name] for name in ("f16", "bf16", "f32", "f64")}
PAIRS = {f"{name}x2": IR_DTYPES[name] for name in ("f16", "bf16")}  # two floats in one register
FP8_PAIRS = {"e4m3x2": IR_DTYPES["f8E4M3FN"], "e5m2x2": IR_DTYPES["f8E5M2"]}
INTEGERS = {
    f"{letter}{8 * size}": np.dtype(f"{kind}{size}") for letter, kind in ("bu", "uu", "si") for size in (1, 2, 4, 8)
}
TYPES = {
    **FLOATS,
    **INTEGERS,
    **dict.fromkeys([*PAIRS, "tf32"], np.dtype(np.uint32)),
    **dict.fromkeys(FP8_PAIRS, np.dtype(np.uint16)),
    "pred": np.dtype(bool),
}
_UNSET = np.array([0x7F7F7F7F7F7F7F7F], np.uint64)  # what a register holds before it is written


@dataclass(frozen=True)
class Form:
    """An instruction's modifiers."""

    name: str
    types: tuple[str, ...]
    flags: frozenset[str]

    @property
    def type(self) -> str:
        return self.types[-1]

    def allows(self, flags: str, types: int = 1) -> bool:
        return self.flags <= set(flags.split()) and len(self.types) == types

    def pick(self, flags: str, default: str = "") -> str:
        """The one of these flags that it has."""
        return next((flag for flag in flags.split() if flag in self.flags), default)


@dataclass(frozen=True)
class Meaning:
    """What an instruction computes from its sources, and as which types it reads them and writes its result."""

    function: Function
    result: str
    sources: Sequence[str]


Decoder = Callable[[Form], Meaning | None]  # None for a form that is not its own
_DECODERS: dict[str, list[Decoder]] = {}


def decodes(*names: str) -> Callable[[Decoder], Decoder]:
    def register(decoder: Decoder) -> Decoder:
        for name in names:
            _DECODERS.setdefault(name, []).append(decoder)
        return decoder

    return register


def split(x: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    """The narrower values in each lane, from its low bits up."""
    return list(np.moveaxis(np.ascontiguousarray(x)[..., None].view(dtype), -1, 0))


def pack(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The opposite of `split`."""
    stacked = np.stack(np.broadcast_arrays(*map(bits, parts)), -1)
    return np.ascontiguousarray(stacked).view(f"u{len(parts) * stacked.itemsize}")[..., 0]


def cast_bits(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return bits(x) & 1 != 0 if dtype.kind == "b" else bits(x).astype(f"u{dtype.itemsize}", copy=False).view(dtype)


def load(registers: Registers, operand: Operand, dtype: np.dtype) -> np.ndarray:
    if isinstance(operand, Register):
        value = cast_bits(registers.get(operand.name, _UNSET), dtype)
        return ~value if operand.negated else value
    if isinstance(operand, tuple):
        return pack([load(registers, part, _part_of(dtype, operand)) for part in operand]).view(dtype)
    if is_float(dtype):
        return np.array([operand], np.float64).astype(dtype)
    return cast_bits(np.array([operand % 2**64], np.uint64) if isinstance(operand, int) else np.array([operand]), dtype)


def _store(registers: Registers, operand: Operand, value: np.ndarray, guard: np.ndarray | None) -> None:
    if isinstance(operand, tuple):
        parts = value if value.dtype == bool else split(value, _part_of(value.dtype, operand))
        for register, part in zip(operand, parts, strict=True):
            _store(registers, register, part, guard)
    elif isinstance(operand, Register):
        value = value if value.dtype == bool else bits(value)
        registers[operand.name] = (
            value if guard is None else np.where(guard, value, load(registers, operand, value.dtype))
        )


def _part_of(dtype: np.dtype, vector: tuple[Operand, ...]) -> np.dtype:
    return np.dtype(f"u{dtype.itemsize // len(vector)}")


def compile_instruction(instruction: Instruction) -> Callable[[Registers], None]:
    """Raises `Unsupported` unless the instruction is known with just these modifiers and this many operands."""
    types = tuple(word for word in instruction.modifiers if word in TYPES)
    form = Form(instruction.name, types, frozenset(instruction.modifiers).difference(types))
    meanings = (decode(form) for decode in _DECODERS.get(instruction.name, ()) if types)
    meaning = next((meaning for meaning in meanings if meaning and _fits(instruction, meaning)), None)
    if meaning is None:
        raise Unsupported(f"the simulator lacks the PTX instruction `{str(instruction)[:60]}`")
    target, *sources = instruction.operands
    dtypes, result = [TYPES[name] for name in meaning.sources], TYPES[meaning.result]
    is_double = instruction.name == "setp"  # it makes two predicates, along a first axis

    def run(registers: Registers) -> None:
        value = meaning.function(*(load(registers, *source) for source in zip(sources, dtypes, strict=True)))
        value = value[0] if is_double and not isinstance(target, tuple) else value.astype(result, copy=False)
        guard = load(registers, instruction.guard, TYPES["pred"]) if instruction.guard else None
        _store(registers, target, value, guard)

    return run


def _fits(instruction: Instruction, meaning: Meaning) -> bool:
    def fits(operand: Operand, name: str) -> bool:
        if not isinstance(operand, tuple):
            return name == "pred" or not (isinstance(operand, Register) and operand.negated)
        if name == "pred":
            return instruction.name == "setp" and operand is target and len(operand) == 2 and not _nests(operand)
        is_vector = instruction.name == "mov" and len(operand) in (1, 2, 4) and len(operand) <= TYPES[name].itemsize
        return is_vector and not _nests(operand)

    if len(instruction.operands) != 1 + len(meaning.sources):
        return False
    target = instruction.operands[0]
    written = target if isinstance(target, tuple) else (target,)
    return all(isinstance(part, Register) and not part.negated for part in written) and all(
        map(fits, instruction.operands, (meaning.result, *meaning.sources))
    )


def _nests(vector: tuple[Operand, ...]) -> bool:
    return any(isinstance(part, tuple) for part in vector)
