"""One function's nodes, and how values flow between them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import libcst as cst

from triton_mutate.mutator.syntax.text import Edit

if TYPE_CHECKING:
    from triton_mutate.mutator.syntax.source import Source

Node = TypeVar("Node", bound=cst.CSTNode)
_PUNCTUATION = ("whitespace", "par", "bracket", "brace", "comma", "colon", "dot", "equal", "lines", "header", "footer")


@cache
def _child_fields(kind: Any) -> list[str]:
    names = [field.name for field in dataclasses.fields(kind) if field.name not in ("keyword", "attr", "operator")]
    return [
        name
        for name in names
        if not any(name.endswith(suffix) or name.startswith("whitespace") for suffix in _PUNCTUATION)
    ]


def children(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """The children that carry meaning. libcst's own `children` rebuilds the node, and is several times slower."""
    for name in _child_fields(type(node)):
        value = getattr(node, name)
        if isinstance(value, cst.CSTNode):
            yield value
        elif isinstance(value, tuple | list):
            yield from value


@dataclass(frozen=True)
class CallSite:
    """A call of `name`: "tl.load" for a function, or ".to" for a method of some value."""

    node: cst.Call
    name: str

    @property
    def receiver(self) -> cst.BaseExpression | None:
        return self.node.func.value if self.name.startswith(".") and isinstance(self.node.func, cst.Attribute) else None

    def argument(self, keyword: str, position: int | None = None) -> cst.Arg | None:
        for index, argument in enumerate(self.node.args):
            if argument.keyword.value == keyword if argument.keyword else index == position and not argument.star:
                return argument
        return None

    def value(self, keyword: str, position: int | None = None) -> cst.BaseExpression | None:
        argument = self.argument(keyword, position)
        return argument.value if argument else None


class Function:
    def __init__(self, source: "Source", node: cst.FunctionDef, is_kernel: bool) -> None:
        self.source, self.node, self.is_kernel = source, node, is_kernel
        self.name = node.name.value
        declared = node.params
        self.parameters = {
            parameter.name.value: parameter
            for parameter in (*declared.posonly_params, *declared.params, *declared.kwonly_params)
        }
        self.nodes: list[cst.CSTNode] = []  # in the order of the source, each before its descendants
        self.parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self._ranges: dict[cst.CSTNode, tuple[int, int]] = {}
        self._by_kind: dict[type, list[Any]] = defaultdict(list)
        self._flows: dict[cst.CSTNode, frozenset[cst.CSTNode]] = {}
        self._index(node.body, node)

    def _index(self, node: cst.CSTNode, parent: cst.CSTNode) -> None:
        start = len(self.nodes)
        self.nodes.append(node)
        self.parents[node] = parent
        self._by_kind[type(node)].append(node)
        for child in children(node):
            self._index(child, node)
        self._ranges[node] = start, len(self.nodes)

    def find(self, kind: type[Node]) -> list[Node]:
        return self._by_kind[kind]

    def within(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """A node and all its descendants."""
        return self.nodes[slice(*self._ranges[node])]

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def loop_around(self, node: cst.CSTNode) -> cst.For | cst.While | None:
        return next((outer for outer in self.ancestors(node) if isinstance(outer, cst.For | cst.While)), None)

    def is_constexpr(self, name: str) -> bool:
        annotation = self.parameters[name].annotation if name in self.parameters else None
        return annotation is not None and self.source.resolve(annotation.annotation).endswith("constexpr")

    @cached_property
    def _calls(self) -> dict[cst.CSTNode, CallSite]:
        calls: dict[cst.CSTNode, CallSite] = {}
        for node in self.find(cst.Call):
            name = self.source.resolve(node.func, self.is_kernel)
            root = name.partition(".")[0]
            if isinstance(node.func, cst.Attribute) and (
                not name or root in self.parameters or root in self.assignments
            ):
                name = f".{node.func.attr.value}"
            calls[node] = CallSite(node, name)
        return calls

    def calls(self, *names: str) -> list[CallSite]:
        return [call for call in self._calls.values() if not names or call.name in names]

    def call(self, node: cst.CSTNode | None, *names: str) -> CallSite | None:
        """`node` as a call, if it is one of these."""
        call = self._calls.get(node) if node else None
        return call if call and (not names or call.name in names) else None

    @cached_property
    def assignments(self) -> dict[str, list[tuple[cst.CSTNode, cst.BaseExpression]]]:
        """For each local name, the statements that set it, each with the expression that it gets or is taken from."""
        found: dict[str, list[tuple[cst.CSTNode, cst.BaseExpression]]] = defaultdict(list)

        def note(statement: cst.CSTNode, target: cst.CSTNode, value: cst.BaseExpression) -> None:
            if isinstance(target, cst.Name):
                found[target.value].append((statement, value))
            elif isinstance(target, cst.Tuple | cst.List):
                paired = isinstance(value, cst.Tuple) and len(value.elements) == len(target.elements)
                for index, element in enumerate(target.elements):
                    note(statement, element.value, value.elements[index].value if paired else value)  # type: ignore[attr-defined]

        for node in self.nodes:
            if isinstance(node, cst.Assign):
                for target in node.targets:
                    note(node, target.target, node.value)
            elif isinstance(node, cst.AugAssign | cst.AnnAssign) and node.value:
                note(node, node.target, node.value)
            elif isinstance(node, cst.For):
                note(node, node.target, node.iter)
        return dict(found)

    def reaching(self, name: cst.Name) -> list[tuple[cst.CSTNode, cst.BaseExpression]]:
        """The assignments that may have given a name the value that it has here, the latest first."""
        here, around = self._ranges[name][0], set(self.ancestors(name))
        found = []
        for statement, value in reversed(self.assignments.get(name.value, ())):
            if self._ranges[value][1] > here:  # it comes later, but may come round again
                if self.loop_around(statement) in around:
                    found.append((statement, value))
                continue
            found.append((statement, value))
            block = statement if isinstance(statement, cst.For) else self.parents[self.parents[statement]]
            if block in around and not isinstance(statement, cst.AugAssign):
                break
        return found

    def definition(self, node: cst.BaseExpression) -> cst.BaseExpression:
        """What a name stands for, if just one plain assignment reaches it. Else the node itself."""
        while isinstance(node, cst.Name) and len(found := self.reaching(node)) == 1:
            statement, value = found[0]
            if not isinstance(statement, cst.Assign | cst.AnnAssign) or self._ranges[value] >= self._ranges[node]:
                break
            node = value
        return node

    def definitions(self, node: cst.BaseExpression) -> list[cst.BaseExpression]:
        """As `definition`, but of a name that each branch of an `if` sets, what each sets it to."""
        node = self.definition(node)
        found = self.reaching(node) if isinstance(node, cst.Name) else []
        is_plain = found and all(isinstance(statement, cst.Assign) for statement, _ in found)
        return [value for _, value in found] if is_plain else [node]

    def flow(self, node: cst.CSTNode) -> frozenset[cst.CSTNode]:
        """All that an expression's value is computed from. A load counts, but its address and mask do not."""
        if node not in self._flows:
            seen: set[cst.CSTNode] = set()
            pending = [node]
            while pending:
                part = pending.pop()
                if part in seen:
                    continue
                seen.add(part)
                if isinstance(part, cst.Name):
                    for statement, value in self.reaching(part):
                        pending.append(value)
                        seen.add(statement)
                elif not self.call(part, "tl.load", ".load") and not _is_metadata(part):
                    pending += children(part)
            self._flows[node] = frozenset(seen)
        return self._flows[node]

    def flows(self, nodes: Iterable[cst.CSTNode | None]) -> frozenset[cst.CSTNode]:
        return frozenset().union(*(self.flow(node) for node in nodes if node))

    def comes_from(self, node: cst.CSTNode, *names: str) -> bool:
        """Whether a call of one of these has a part in an expression's value."""
        return any(self.call(part, *names) for part in self.flow(node))

    def parameters_in(self, node: cst.CSTNode) -> set[str]:
        return {part.value for part in self.flow(node) if isinstance(part, cst.Name) and part.value in self.parameters}

    def uses(self, name: str) -> list[cst.Name]:
        """Where a name is read."""
        return [node for node in self.find(cst.Name) if node.value == name and not self._is_target(node)]

    def _is_target(self, node: cst.CSTNode) -> bool:
        parent = self.parents[node]
        if isinstance(parent, cst.Element | cst.Tuple):
            return self._is_target(parent)
        return getattr(parent, "target", None) is node

    def keep_only(self, whole: cst.BaseExpression, part: cst.BaseExpression) -> Edit:
        """Replace an expression by a part of it, with no more brackets than its place needs."""
        source, parent = self.source, self.parents[whole]
        if isinstance(parent, cst.Arg | cst.Assign | cst.AugAssign | cst.Return | cst.Element | cst.Index):
            text = source.bare(part)
        elif _binds_as_tightly(part, whole) and not whole.lpar:
            text = source.of(part)
        else:
            text = source.operand(part)
        return source.replace(whole, f"({text})" if "\n" in text and whole.lpar and not part.lpar else text)

    def remove_statement(self, statement: cst.CSTNode) -> Edit:
        """Remove a statement's lines, with the comments above it, which would point at the gap."""
        line = statement
        if isinstance(statement, cst.BaseSmallStatement):
            line = self.parents[statement]
            if not isinstance(line, cst.SimpleStatementLine) or len(line.body) > 1:
                return self.source.replace(statement, "pass" + "; " * isinstance(statement.semicolon, cst.Semicolon))
        alone = len(list(children(self.parents[line]))) == 1
        filler = f"{self.source.indentation(line)}pass{self.source.module.default_newline}"
        return Edit(*self.source.lines_span(line), filler if alone else "")


def _is_metadata(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Attribute) and node.attr.value in ("dtype", "type", "device")


def _binds_as_tightly(part: cst.CSTNode, whole: cst.CSTNode) -> bool:
    """An operand that needed no brackets within an operation needs none in its place."""
    return isinstance(whole, cst.BinaryOperation) and part in (whole.left, whole.right)
