"""Reads Triton's IR as its compiler prints it.

The wheel can print neither MLIR's generic form nor every attribute, so this reads the custom form, one op to a line.
An op keeps its text, and whatever implements it picks out the attributes that it needs.
"""

import hashlib
import math
import re
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from triton_mutate.grader.simulator.dtypes import IR_DTYPES
from triton_mutate.grader.trace import is_gluon
from triton_mutate.grader.verdict import Undecided, Unsupported

MAX_NESTING = 100

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_VALUE = re.compile(r"%[\w$.\-]+(?:#\d+)?")
_LABEL = re.compile(r"\^\w+")
_HIDDEN = re.compile(r'"(\d+)"')
_QUOTED_NAME = re.compile(r'^(%[^="]* = |)"([\w.]+)"')
_OP = re.compile(r"(?:(%[^=]*) = )?([\w.]+)(.*)")
_LOCATION = re.compile(r" loc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_ATTRIBUTES = re.compile(r"<?\{[^{}]*\}>?")
_TYPE = re.compile(
    r"(?P<descriptor>!tt\.tensordesc<)?(?:tensor)?<?(?P<shape>(?:\d+x)*)(?P<pointer>!tt\.ptr<)?"
    r"(?<![a-wyz_])[su]?(?P<element>i\d+|b?f\d\w*)"
)
_INCIDENTAL = frozenset("tt.func arith.constant tt.splat tt.broadcast arith.sitofp scf.for".split())
_TRITONS_OWN = re.compile(r"/triton/(language|experimental|tools)/")


@dataclass(frozen=True)
class Type:
    shape: tuple[int, ...]
    element: str  # for a pointer, what it points to
    pointer: bool = False
    descriptor: bool = False

    @cached_property
    def dtype(self) -> np.dtype:
        if self.element not in IR_DTYPES:
            raise Unsupported(f"the simulator lacks the type {self.element}")
        return IR_DTYPES[self.element]

    @cached_property
    def numel(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Op:
    name: str
    results: list[str]
    operands: list[str]
    text: str  # all after the name, with each string replaced by ""
    strings: list[str]
    types: tuple[Type, ...] = ()  # those of its signature: the first is an operand's, and the last a result's
    regions: list[list["Block"]] = field(default_factory=list)
    file: str | None = None
    line: int | None = None

    def attribute(self, name: str, default: str | None = None) -> Any:
        found = re.search(rf"\b{re.escape(name)} = ([\w.\-]+)", self.text)
        return found[1] if found else default

    @cached_property
    def words(self) -> list[str]:
        """The bare keywords before its signature, such as a comparison's predicate."""
        return re.findall(r"\w+", _VALUE.sub("", self.text.partition(" : ")[0]))

    @cached_property
    def captured(self) -> frozenset[str]:
        """The values from outside that its regions use."""
        return frozenset(name for region in self.regions for block in region for name in block.free)


@dataclass(eq=False)
class Block:
    label: str = ""
    arguments: list[str] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    plan: Any = None  # how to run it, worked out on first use

    @cached_property
    def free(self) -> frozenset[str]:
        needed: set[str] = set()
        for op in reversed(self.ops):
            needed.difference_update(op.results)
            needed.update(op.operands, op.captured)
        return frozenset(needed.difference(self.arguments))


@dataclass(eq=False)
class Function:
    parameters: list[Type]
    blocks: list[Block]

    @property
    def names(self) -> list[str]:
        """The names of its parameters, as in the source."""
        return [name[1:] for name in self.blocks[0].arguments]


@dataclass(eq=False)
class Module:
    name: str
    functions: dict[str, Function]
    is_gluon: bool
    fingerprint: str  # the same for IR that differs only in names and source locations

    @property
    def entry(self) -> Function:
        return self.functions[self.name]

    @cached_property
    def ops(self) -> list[Op]:
        return [op for function in self.functions.values() for op in walk(function.blocks)]

    @cached_property
    def skeleton(self) -> tuple[tuple[str, str], ...]:
        """The ops on floats and on memory, in order. It stays the same if only the arithmetic on indices changes."""
        return tuple(
            (op.name, str(op.types[-1]))
            for op in self.ops
            if op.name.startswith(("tt.load", "tt.store", "tt.atomic"))
            or (any("f" in each.element and not each.pointer for each in op.types) and op.name not in _INCIDENTAL)
        )

    @cached_property
    def sides(self) -> set[int]:
        return {side for op in self.ops for kind in op.types for side in kind.shape}

    @property
    def longest_side(self) -> int:
        return max(self.sides, default=1)

    @cached_property
    def largest_tensor(self) -> int:
        return max((kind.numel for op in self.ops for kind in op.types), default=1)


def walk(blocks: list[Block]) -> Iterator[Op]:
    for block in blocks:
        for op in block.ops:
            yield op
            for region in op.regions:
                yield from walk(region)


def read_module(text: str) -> Module:
    """Read IR that the compiler has verified and printed."""
    lines = text.split("\n")
    locations = _Locations(lines)
    root = Op("builtin.module", [], [], "", [], regions=[[Block()]])
    open_ops, bare_lines = [root], []
    for line in map(str.strip, lines):
        if not line or line.startswith(("#", "module")):
            if not line.startswith("#loc"):
                bare_lines.append(line)  # Gluon's layouts are among these
            continue
        line, strings, location = _split(line)
        bare_lines.append(line + "".join(strings))
        owner = open_ops[-1]
        if line.startswith("^"):
            region = owner.regions[-1]
            if len(region) > 1 or region[0].ops:
                region.append(Block())
            region[-1].label, region[-1].arguments = _LABEL.findall(line)[0], _VALUE.findall(line)
        elif line.startswith("}"):
            if line.endswith("{"):
                owner.regions.append([Block()])
            elif owner is not root:
                open_ops.pop()
                owner.text += line[1:]
                owner.types += _signature(line[1:])
                owner.file, owner.line = locations.find(location)
        else:
            op = _read_op(line, strings)
            op.file, op.line = locations.find(location)
            owner.regions[-1][-1].ops.append(op)
            if line.endswith("{"):
                _open_region(op)
                open_ops.append(op)
                if len(open_ops) > MAX_NESTING:
                    raise Undecided(f"the kernel nests more than {MAX_NESTING} levels deep")
    functions = {symbol(op): op for op in root.regions[0][0].ops}
    entries = [name for name, op in functions.items() if op.name == "tt.func" and "private" not in op.words[:1]]
    if len(entries) != 1 or len(functions) != len(root.regions[0][0].ops):
        raise ValueError("the IR does not hold exactly one kernel")
    return Module(
        entries[0], {name: _function(op) for name, op in functions.items()}, is_gluon(text), _fingerprint(bare_lines)
    )


def source_lines(text: str) -> set[tuple[str, int]]:
    """Every file and line that some IR names."""
    return {(unescape(file), int(line)) for file, line in re.findall(r'loc\("((?:[^"\\]|\\.)*)":(\d+)', text)}


def symbol(op: Op) -> str:
    """The function that an op defines or calls."""
    name = op.text.partition("@")[2].partition("(")[0]
    return op.strings[0] if name == '""' else name


def unescape(string: str) -> str:
    """MLIR prints a string's unusual bytes in hexadecimal."""
    return urllib.parse.unquote(
        re.sub(r"\\(\\|\w\w)", lambda found: "%5C" if found[1] == "\\" else f"%{found[1]}", string.replace("%", "%25"))
    )


def _split(line: str) -> tuple[str, list[str], str]:
    """A line without its strings, locations and comment; the strings; and the location of the op itself."""
    line = _QUOTED_NAME.sub(r"\1\2", line, 1) if '"' in line else line
    hidden: list[str] = []

    def hide(found: re.Match[str]) -> str:
        hidden.append(found[0][1:-1])
        return f'"{len(hidden) - 1}"'

    line = _STRING.sub(hide, line).partition("  //")[0]
    location = ""
    if line.endswith(")") and not line.startswith("^"):
        line, _, location = line.rpartition(" loc(") if " loc(" in line else (line, "", "")
    line = _LOCATION.sub("", line)
    if not hidden:
        return line, [], location
    strings = [hidden[int(index)] for index in _HIDDEN.findall(line)]
    return _HIDDEN.sub('""', line), strings, _HIDDEN.sub(lambda found: f'"{hidden[int(found[1])]}"', location)


def _read_op(line: str, strings: list[str]) -> Op:
    found = _OP.match(line)
    if not found:
        raise ValueError(f"the IR has a line that is no op: {line[:80]}")
    results, name, text = found.groups("")
    names = []
    for result in filter(None, results.split(", ")):
        base, _, count = result.partition(":")
        names += [f"{base}#{index}" for index in range(int(count))] if count else [base]
    return Op(name, names, _VALUE.findall(text), text, strings, _signature(text))


def _open_region(op: Op) -> None:
    """Start an op's first region, whose arguments some ops name among their operands."""
    bound = _VALUE.findall(op.text) if op.name == "tt.func" else re.findall(rf"({_VALUE.pattern}) = ", op.text)
    op.operands = [name for name in op.operands if name not in bound]
    op.regions.append([Block(arguments=bound)])


def _function(op: Op) -> Function:
    declared = _ATTRIBUTES.sub("", op.text).partition("(")[2].partition(")")[0]
    parameters = [_types(each.partition(": ")[2])[0] for each in declared.split("%")[1:]]
    return Function(parameters, op.regions[0])


def _signature(text: str) -> tuple[Type, ...]:
    return _types((_ATTRIBUTES.sub("", text) if "{" in text else text).rpartition(" : ")[2] if " : " in text else "")


@lru_cache(maxsize=4096)
def _types(text: str) -> tuple[Type, ...]:
    return tuple(
        Type(
            tuple(map(int, found["shape"].split("x")[:-1])),
            found["element"],
            bool(found["pointer"]),
            bool(found["descriptor"]),
        )
        for found in _TYPE.finditer(text)
    )


def _fingerprint(lines: list[str]) -> str:
    numbers: dict[str, str] = {}
    text = _VALUE.sub(lambda found: numbers.setdefault(found[0], f"%{len(numbers)}"), "\n".join(lines))
    return hashlib.sha256(text.encode()).hexdigest()


class _Locations:
    """Resolves a location to the innermost line outside Triton's own library."""

    _PART = re.compile(r'(#loc\d*)|"((?:[^"\\]|\\.)*)":(\d+)')

    def __init__(self, lines: list[str]) -> None:
        self._aliases = dict(line.split(" = ", 1) for line in lines if line.startswith("#loc"))
        self._found: dict[str, tuple[str | None, int | None]] = {}

    def find(self, text: str) -> tuple[str | None, int | None]:
        if text not in self._found:
            self._found[text] = (None, None)
            for alias, file, line in self._PART.findall(text):
                place = self.find(self._aliases[alias]) if alias else (unescape(file), int(line))
                if place[0] and not _TRITONS_OWN.search(place[0]):
                    self._found[text] = place
                    break
        return self._found[text]
