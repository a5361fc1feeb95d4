"""Finds the bank conflicts of shared memory, by working out the addresses of one warp from the SASS.

Only the thread's number matters. Whatever is the same in all lanes, such as a buffer's start, is taken for zero.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from triton_mutate.grader.estimate.sass import Instruction
from triton_mutate.ir.concurrency import WARP

Lanes = Any  # an integer, an array with one for each lane, or None if it is not known
_BANKS, _WORD = 32, 2**32 - 1
_ADDRESS = re.compile(r"\[(R\d+)(?:\.X(\d+))?")
_OPERAND = re.compile(r"([-~]?)(?:(R\d+)|(0x[0-9a-f]+)|(SR_TID\.X|SR_LANEID))?")
_UNIFORM = frozenset("LDC CS2R R2UR".split())


def _logic(a: Lanes, b: Lanes, c: Lanes, table: int, *_: Lanes) -> Lanes:
    rows = (row for row in range(8) if table >> row & 1)
    return sum((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in rows)


_OPERATIONS: dict[str, Callable[..., Lanes]] = {
    "MOV": lambda a, *_: a,
    "S2R": lambda a: a,
    "IADD3": lambda a, b, c, *_: a + b + c,
    "VIADD": lambda a, b: a + b,
    "IADD": lambda a, b: a + b,
    "IMAD": lambda a, b, c, *_: a * b + c,
    "LEA": lambda a, b, shift: (a << shift) + b,
    "LEA.HI": lambda a, b, c, shift, *_: ((c << shift) | (a >> (32 - shift))) + b,
    "LOP3": _logic,
    "SHF.L": lambda a, shift, _: a << (shift & 31),
    "SHF.R": lambda _, shift, c: c >> (shift & 31),
    "SGXT": lambda a, bits: a & ((1 << bits) - 1),
}


def passes(instructions: Sequence[Instruction]) -> dict[int, int]:
    """By position, the passes that each plain load or store of shared memory takes, if its addresses are known."""
    writers: dict[str, int] = {}
    sources: list[dict[str, int]] = []
    for position, instruction in enumerate(instructions):
        sources.append({name: writers[name] for name in instruction.reads if name in writers})
        writers.update(dict.fromkeys(instruction.writes, position))
    values: dict[int, Lanes] = {}

    def value_of(position: int) -> Lanes:
        pending = [position]
        while pending:
            is_known = instructions[pending[-1]].name in _NAMES
            if is_known and (missing := [one for one in sources[pending[-1]].values() if one not in values]):
                pending += missing
            elif (last := pending.pop()) not in values:
                registers = {name: values[one] for name, one in sources[last].items()} if is_known else {}
                values[last] = _evaluate(instructions[last], registers)
        return values[position]

    found: dict[int, int] = {}
    by_address: dict[tuple[int, str, int], int] = {}
    for position, instruction in enumerate(instructions):
        address = instruction.name in ("LDS", "STS", "LDGSTS") and _ADDRESS.search(instruction.operands)
        if address and address[1] in sources[position]:
            key = writer, scale, width = sources[position][address[1]], address[2] or "1", instruction.width
            if key not in by_address and (lanes := value_of(writer)) is not None:
                by_address[key] = _passes(np.broadcast_to(lanes, WARP) * int(scale), width)
            if key in by_address:
                found[position] = by_address[key]
    return found


def _passes(addresses: np.ndarray, width: int) -> int:
    """A pass serves one word of each bank. Wide accesses go a half or a quarter of a warp at a time."""
    words = max(width // 4, 1)
    groups = max(words // 2, 1) if len(set(addresses.tolist())) <= WARP // 2 else words
    return sum(
        int(np.bincount(np.unique(group // (4 * words)) % (_BANKS // words)).max())
        for group in np.split(addresses, groups)
    )


def _evaluate(instruction: Instruction, registers: dict[str, Lanes]) -> Lanes:
    name, modifiers = instruction.name, instruction.modifiers
    if name in _UNIFORM:
        return 0
    if name == "SEL":  # as between two buffers
        return next(iter(registers.values()), 0)
    parts = [part.strip() for part in instruction.operands.split(",")]
    _, *operands = (_operand(part, registers) for part in parts if not part.lstrip("!").startswith(("P", "UP")))
    variant = modifiers[:2] if name == "SHF" else ".HI" * (".HI" in modifiers)
    operation = _OPERATIONS.get(name + variant)
    if operation is None or any(operand is None for operand in operands):
        return None
    try:
        return operation(*operands) & _WORD
    except (TypeError, ValueError, OverflowError):  # a form that is not known
        return None


def _operand(text: str, registers: dict[str, Lanes]) -> Lanes:
    sign, register, constant, is_thread = _OPERAND.match(text).groups()  # type: ignore[union-attr]
    value = registers.get(register) if register else np.arange(WARP) if is_thread else int(constant or "0", 16)
    return value if value is None or not sign else -value if sign == "-" else ~value


_NAMES = frozenset(name.partition(".")[0] for name in _OPERATIONS) | {"SEL"}
