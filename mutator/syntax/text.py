"""Edits to a source's text. Each covers the span of one node, so every other byte stays as it was."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import libcst as cst
from libcst.metadata import CodeRange, MetadataWrapper, WhitespaceInclusivePositionProvider

_ATOMS = (cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.BaseNumber)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


@dataclass(frozen=True, order=True)
class Edit:
    start: int
    end: int
    text: str


def apply_edits(code: str, edits: Iterable[Edit]) -> str:
    """Raises `ValueError` if two edits overlap."""
    parts, position = [], 0
    for edit in sorted(edits):
        if edit.start < position:
            raise ValueError("edits overlap")
        parts += [code[position : edit.start], edit.text]
        position = edit.end
    return "".join([*parts, code[position:]])


def split_lines(code: str) -> list[str]:
    """Lines as Python counts them, with their endings."""
    return _LINE.findall(code)


class Text:
    """A parsed source, and the makers of edits to it."""

    def __init__(self, code: str) -> None:
        self.code = code
        self.module = cst.parse_module(code)
        self.line_starts = [0, *itertools.accumulate(map(len, split_lines(code)))]

    @cached_property
    def _positions(self) -> Mapping[cst.CSTNode, CodeRange]:
        return MetadataWrapper(self.module, unsafe_skip_copy=True).resolve(WhitespaceInclusivePositionProvider)

    def span(self, node: cst.CSTNode) -> tuple[int, int]:
        """Where a node starts and ends, with its brackets and any white space that it owns."""
        place = self._positions[node]
        start, end = (
            self.line_starts[min(at.line, len(self.line_starts)) - 1] + at.column for at in (place.start, place.end)
        )
        return start, end

    def of(self, node: cst.CSTNode) -> str:
        return self.code[slice(*self.span(node))]

    def operand(self, node: cst.BaseExpression) -> str:
        """An expression's text, in brackets if an operator or a method call next to it would need them."""
        return self.of(node) if isinstance(node, _ATOMS) or node.lpar else f"({self.of(node)})"

    def bare(self, node: cst.BaseExpression) -> str:
        """An expression's text without its own brackets, unless it needs them to span lines."""
        if not node.lpar or isinstance(node, cst.Tuple):
            return self.of(node)
        inner = self.code[self.span(node.lpar[-1])[1] : self.span(node.rpar[0])[0]]
        return self.of(node) if "\n" in inner else inner

    def replace(self, node: cst.CSTNode, text: str) -> Edit:
        return Edit(*self.span(node), text)

    def replace_operator(self, operator: cst.CSTNode, symbol: str) -> Edit:
        """Replace an operator, and keep the white space that it owns."""
        old = self.of(operator)
        return self.replace(operator, old.replace(old.split()[0], symbol, 1))

    def swap(self, first: cst.CSTNode, second: cst.CSTNode) -> list[Edit]:
        return [self.replace(first, self.of(second)), self.replace(second, self.of(first))]

    def append(self, node: cst.CSTNode, text: str) -> Edit:
        end = self.span(node)[1]
        return Edit(end, end, text)

    def remove_arguments(self, call: cst.Call, arguments: Sequence[cst.Arg]) -> list[Edit]:
        edits: list[Edit] = []
        for index, argument in enumerate(call.args):
            if argument not in arguments:
                continue
            if all(later in arguments for later in call.args[index:]) and index:  # the comma before it goes too
                return [*edits, Edit(self.span(call.args[index - 1].value)[1], self.span(call.args[-1].value)[1], "")]
            edits.append(self.replace(argument, ""))
        return edits

    def add_arguments(self, call: cst.Call, arguments: Sequence[str]) -> Edit:
        """Add keyword arguments after the last one, each on a line of its own if that one is."""
        if not call.args:
            return Edit(self.span(call)[1] - 1, self.span(call)[1] - 1, ", ".join(arguments))
        before = self.code[: self.span(call.args[-1])[0]].rpartition("\n")[2]
        own_line = not before.strip() and len(call.args) > 1
        separator = f",{self.module.default_newline}{before}" if own_line else ", "
        return self.append(call.args[-1].value, "".join(separator + argument for argument in arguments))

    def lines_span(self, statement: cst.CSTNode) -> tuple[int, int]:
        """The whole lines of a statement or a decorator, with the comments above it but not the blank lines."""
        start, end = self.span(statement)
        for line in getattr(statement, "leading_lines", ()):
            if line.comment:
                break
            start = self.span(line)[1]
        return start, end

    def indentation(self, statement: cst.CSTNode) -> str:
        first = self.code[self.lines_span(statement)[0] :]
        return first[: len(first) - len(first.lstrip(" \t"))]

    def dedented(self, block: cst.IndentedBlock, owner: cst.CSTNode) -> str:
        """The statements of a block, at the depth of the statement that owns it."""
        inner, outer = self.indentation(block.body[0]), self.indentation(owner)
        lines = split_lines(self.code[self.span(block.body[0])[0] : self.span(block.body[-1])[1]])
        return "".join(outer + line.removeprefix(inner) if line.startswith(inner) else line for line in lines)
