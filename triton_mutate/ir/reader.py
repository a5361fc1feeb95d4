"""Reads Triton's IR as its compiler prints it.

The wheel can print neither MLIR's generic form nor every attribute, so this reads the custom form, one op to a line.
No text is kept: all that an op says becomes a field of its `Operation`.
"""

import hashlib
import re
from functools import lru_cache

from triton_mutate.base.errors import CannotSimulate
from triton_mutate.ir.attributes import read_attributes, read_constant
from triton_mutate.ir.fusion import mark_fused
from triton_mutate.ir.module import Block, Function, Module, Operation, Successor, Type
from triton_mutate.ir.text import is_gluon, unescape

MAX_NESTING = 100

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_VALUE = re.compile(r"%[\w$.\-]+(?:#\d+)?")
_FUNCTION = re.compile(r'^((?:%[^="]* = )?tt\.(?:func|call)[ a-z]*)@("(?:[^"\\]|\\.)*"|[\w$.]+)')
_LABEL = re.compile(r"\^\w+")
_SUCCESSOR = re.compile(r"(\^\w+)(\([^)]*\))?")
_HIDDEN = re.compile(r'"(\d+)"')
_QUOTED_NAME = re.compile(r'^(%[^="]* = |)"([\w.]+)"')
_OP = re.compile(r"(?:(%[^=]*) = )?([\w.]+)(.*)")
_LOCATION = re.compile(r" loc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_ATTRIBUTES = re.compile(r"<?\{[^{}]*\}>?")
_TYPE = re.compile(
    r"(?P<descriptor>!tt\.tensordesc<)?(?:tensor)?<?(?P<shape>(?:\d+x)*)(?P<pointer>!tt\.ptr<)?"
    r"(?<![a-wyz_])(?P<sign>[su]?)(?P<element>i\d+|b?f\d\w*)"
)
_TRITONS_OWN = re.compile(r"/triton/(language|experimental|tools)/")


def read_module(text: str) -> Module:
    """Read IR that the compiler has verified and printed."""
    lines = text.split("\n")
    locations = _Locations(lines)
    root = Operation("builtin.module", regions=[[Block()]])
    open_ops, bare_lines = [root], []
    functions: dict[Operation, Function] = {}
    symbols: dict[str, int] = {}
    for line in map(str.strip, lines):
        if not line or line.startswith(("#", "module")):
            if not line.startswith("#loc"):
                bare_lines.append(line)  # Gluon's layouts are among these
            continue
        function = _FUNCTION.match(line) if "@" in line else None
        unnamed = function and f"{function[1]}@{symbols.setdefault(function[2], len(symbols))}{line[function.end() :]}"
        line, strings, location = _split(line)
        bare_lines.append(_split(unnamed)[0] if unnamed else line + "".join(strings))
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
                _close_regions(open_ops.pop(), line[1:], strings)
                owner.file, owner.line = locations.find(location)
        else:
            op, rest = _read_op(line, strings)
            op.file, op.line = locations.find(location)
            owner.regions[-1][-1].ops.append(op)
            if line.endswith("{"):
                _open_region(op, rest)
                if op.name == "tt.func":
                    functions[op] = Function(_parameters(rest), op.regions[0])
                open_ops.append(op)
                if len(open_ops) > MAX_NESTING:
                    raise CannotSimulate(f"the kernel nests more than {MAX_NESTING} levels deep")
    named = {op.symbol or "": function for op, function in functions.items()}
    entries = [op.symbol for op in functions if op.symbol and "private" not in op.keywords[:1]]
    if len(entries) != 1 or len(named) != len(root.regions[0][0].ops):
        raise ValueError("the IR does not hold exactly one kernel")
    return Module(entries[0], named, is_gluon(text), _fingerprint(bare_lines))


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


def _read_op(line: str, strings: list[str]) -> tuple[Operation, str]:
    """An op, and the text after its name."""
    found = _OP.match(line)
    if not found:
        raise ValueError(f"the IR has a line that is no op: {line[:80]}")
    results, name, text = found.groups("")
    names = []
    for result in filter(None, results.split(", ")):
        base, _, count = result.partition(":")
        names += [f"{base}#{index}" for index in range(int(count))] if count else [base]
    op = Operation(name, names, _VALUE.findall(text), strings=tuple(map(unescape, strings)), types=_signature(text))
    op.keywords = tuple(re.findall(r"\w+", _VALUE.sub("", text.partition(" : ")[0])))
    if " = " in text:
        op.attributes = read_attributes(text, op.strings)
    if name == "arith.constant":
        op.types = op.types or (Type((), "i1"),)  # `true` and `false` come with no type
        op.attributes["value"] = read_constant(text, op.types[-1])
    elif name in ("tt.func", "tt.call"):
        symbol = text.partition("@")[2].partition("(")[0]
        op.symbol = strings[0] if symbol == '""' else symbol
    elif name == "tt.dot_scaled":
        for side, operand in zip(("lhs", "rhs"), text.split(", "), strict=False):
            op.attributes[f"{side}_scale"] = " scale " in operand
    elif name.startswith("cf."):
        op.successors = tuple(Successor(label, passed.count("%")) for label, passed in _SUCCESSOR.findall(text))
    return op, text


def _open_region(op: Operation, text: str) -> None:
    """Start an op's first region, whose arguments some ops name among their operands."""
    bound = _VALUE.findall(text) if op.name == "tt.func" else re.findall(rf"({_VALUE.pattern}) = ", text)
    op.operands = [name for name in op.operands if name not in bound]
    op.regions.append([Block(arguments=bound)])


def _close_regions(op: Operation, text: str, strings: list[str]) -> None:
    """Add what follows an op's last region."""
    op.attributes = read_attributes(text, [*map(unescape, strings)]) | op.attributes
    op.types += _signature(text)
    if op.name == "scf.if" and len(op.regions) == 1:
        op.regions.append([Block()])
    for region in op.regions:
        for block in region:
            mark_fused(block)


def _parameters(text: str) -> list[Type]:
    declared = _ATTRIBUTES.sub("", text).partition("(")[2].partition(")")[0]
    return [_types(parameter.partition(": ")[2])[0] for parameter in declared.split("%")[1:]]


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
            found["sign"] == "u",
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
