"""Reads the PTX of `tl.inline_asm_elementwise`: straight-line code on registers, with predicates and nested scopes."""

import operator
import re
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from triton_mutate.base.errors import Unsupported

MAX_CHARACTERS = 2**16
MAX_INSTRUCTIONS = 1024
MAX_DEPTH = 32  # of scopes, and of brackets in a constant

_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TOKEN = re.compile(r"\$\{\d+(?::\w+)?\}|(?:\d++\.?\d*+|\.\d++)[eE][-+]\d+|(?:[\w$%.]|::)+|<<|>>|\S", re.ASCII)
_OPERAND = re.compile(r"\$\{?(\d{1,4})(?::\w+)?\}?", re.ASCII)
_NAME = re.compile(r"[A-Za-z_%$][\w$]*", re.ASCII)
_INTEGER = re.compile(r"(?:0[xX](?P<hex>[\da-fA-F]{1,16})|0[bB](?P<binary>[01]{1,64})|(?P<plain>\d{1,22}))U?", re.ASCII)
_FLOAT_BITS = re.compile(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}", re.ASCII)
_FLOAT = re.compile(r"(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d+)?", re.ASCII)
_ANY_FLOAT = re.compile(f"{_FLOAT_BITS.pattern}|{_FLOAT.pattern}", re.ASCII)
_OPERATORS: dict[str, tuple[int, Callable[[int, int], int]]] = {  # each with how tightly it binds
    "|": (0, operator.or_),
    "^": (1, operator.xor),
    "&": (2, operator.and_),
    "<<": (3, lambda value, count: value << count % 64),
    ">>": (3, lambda value, count: value >> count % 64),
    "+": (4, operator.add),
    "-": (4, operator.sub),
    "*": (5, operator.mul),
}
_UNARY = 6


@dataclass(frozen=True)
class Register:
    name: str  # such as "$0". A declared one has its scope's number added, so that each name is one register
    negated: bool = False  # a predicate's


# A tuple is a vector `{a, b}`, or the two predicates `p|q`. The register "_" takes what nothing needs.
Operand = Register | int | np.floating | tuple["Operand", ...]


@dataclass(frozen=True)
class Instruction:
    name: str
    modifiers: tuple[str, ...]  # the words after its name, such as ("rn", "f32")
    operands: tuple[Operand, ...]
    guard: Register | None = None

    def __str__(self) -> str:
        return ".".join((self.name, *self.modifiers))


def read_ptx(text: str, operands: int) -> list[Instruction]:
    """Read assembly that may name `$0` up to `$(operands - 1)`. Raises `Unsupported` for all that it cannot."""
    if len(text) > MAX_CHARACTERS:
        raise Unsupported(f"the simulator lacks inline assembly of more than {MAX_CHARACTERS:,} characters")
    return _Parser(_TOKEN.findall(_COMMENT.sub(" ", text)), operands).read()


class _Parser:
    def __init__(self, tokens: list[str], operands: int) -> None:
        self._tokens, self._operands = ["", *reversed(tokens)], operands
        # By name, a register's scope and how many it stands for: `r<4>` is r0 to r3, and a plain name has None.
        self._declared: ChainMap[str, tuple[int, int | None]] = ChainMap()
        self._scopes = 0

    def read(self) -> list[Instruction]:
        instructions: list[Instruction] = []
        while self._tokens[-1]:
            if self._accept("{"):
                self._declared = self._declared.new_child()
                self._scopes += 1
            elif len(self._declared.maps) > 1 and self._accept("}"):
                self._declared = self._declared.parents
            elif self._tokens[-1].startswith(".reg"):
                self._declaration()
            elif not self._accept(";"):
                instructions.append(self._instruction())
            if len(instructions) > MAX_INSTRUCTIONS or len(self._declared.maps) > MAX_DEPTH:
                raise Unsupported(
                    f"the simulator lacks inline assembly of more than {MAX_INSTRUCTIONS:,} instructions "
                    f"or {MAX_DEPTH} nested scopes"
                )
        if len(self._declared.maps) > 1:
            raise _unreadable("")
        return instructions

    def _take(self, pattern: re.Pattern[str] | None = None) -> str:
        if not self._tokens[-1] or (pattern and not pattern.fullmatch(self._tokens[-1])):
            raise _unreadable(self._tokens[-1])
        return self._tokens.pop()

    def _accept(self, token: str) -> bool:
        return self._tokens[-1] == token and bool(self._tokens.pop())

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise _unreadable(self._tokens[-1])

    def _declaration(self) -> None:
        while self._tokens[-1].startswith("."):  # its type adds nothing to those of the instructions
            self._take()
        while True:
            name, count = self._take(_NAME), None
            if self._accept("<"):
                count = _integer(self._take(_INTEGER))
                self._expect(">")
            self._declared[name if count is None else f"{name}<>"] = (self._scopes, count)
            if not self._accept(","):
                return self._expect(";")

    def _instruction(self) -> Instruction:
        guard = self._register() if self._accept("@") else None
        word = self._take()
        name, *modifiers = word.split(".")
        if self._accept(":") or name == "bra":
            raise Unsupported("the simulator lacks labels and branches in inline assembly")
        if not _NAME.fullmatch(name):
            raise _unreadable(word)
        while self._tokens[-1].startswith(".") and self._tokens[-1][1:2].isalpha():
            modifiers += self._take().split(".")[1:]
        operands = self._list(";", word) if not self._accept(";") else ()
        return Instruction(name, tuple(modifiers), operands, guard)

    def _list(self, end: str, word: str) -> tuple[Operand, ...]:
        operands: list[Operand] = []
        while not operands or self._accept(","):
            if self._tokens[-1] == "[":
                raise Unsupported(f"the simulator lacks inline assembly that touches memory, as `{word}` does")
            operand = self._list("}", word) if end == ";" and self._accept("{") else self._scalar()
            operands.append((operand, self._register()) if self._accept("|") else operand)
        self._expect(end)
        return tuple(operands)

    def _scalar(self) -> Operand:
        start = next(token for token in reversed(self._tokens) if token != "-")
        if _FLOAT_BITS.fullmatch(start) or (_FLOAT.fullmatch(start) and not _INTEGER.fullmatch(start)):
            sign, token = -1 if self._accept("-") else 1, self._take(_ANY_FLOAT)
            if _FLOAT_BITS.fullmatch(token):
                return sign * np.frombuffer(bytes.fromhex(token[2:])[::-1], f"<f{len(token) // 2 - 1}")[0]
            return sign * np.float64(token)
        is_constant = self._tokens[-1] in ("-", "~", "(") or _INTEGER.fullmatch(start)
        return self._constant() if is_constant else self._register()

    def _constant(self, loosest: int = 0, depth: int = 0) -> int:
        """An expression of integers, as in C, whose operators bind at least as tightly as `loosest`."""
        if depth > MAX_DEPTH:
            raise _unreadable(self._tokens[-1])
        if self._accept("("):
            value = self._constant(0, depth + 1)
            self._expect(")")
        elif self._tokens[-1] in ("-", "~"):
            value = (operator.neg if self._take() == "-" else operator.invert)(self._constant(_UNARY, depth + 1))
        else:
            value = _integer(self._take(_INTEGER))
        while self._tokens[-1] in _OPERATORS and _OPERATORS[self._tokens[-1]][0] >= loosest:
            binding, function = _OPERATORS[self._take()]
            value = (function(value, self._constant(binding + 1, depth + 1)) + 2**63) % 2**64 - 2**63
        return value

    def _register(self) -> Register:
        negated, token = self._accept("!"), self._take()
        if (found := _OPERAND.fullmatch(token)) and int(found[1]) < self._operands:
            return Register(f"${int(found[1])}", negated)
        stem = token.rstrip("0123456789")
        number = token[len(stem) :]
        for scope in self._declared.maps:
            first, count = scope.get(f"{stem}<>", (0, 0))
            if token in scope or (0 < len(number) < 10 and int(number) < (count or 0)):
                return Register(f"{token}@{scope[token][0] if token in scope else first}", negated)
        if token == "_":
            return Register(token)
        raise Unsupported(f"the simulator lacks the register `{token[:40]}` in inline assembly")


def _integer(token: str) -> int:
    found = _INTEGER.fullmatch(token)
    assert found
    digits = found["hex"] or found["binary"] or found["plain"]
    try:
        return int(digits, 16 if found["hex"] else 2 if found["binary"] else 8 if digits[0] == "0" else 10)
    except ValueError:
        raise _unreadable(token) from None


def _unreadable(token: str) -> Unsupported:
    return Unsupported(f"the simulator cannot read inline assembly at {f'`{token[:40]}`' if token else 'its end'}")
