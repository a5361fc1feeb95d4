"""Python source as an `ast` tree that keeps its comments, and back as text in the style of the seeds."""

import ast
import copy
import io
import textwrap
import tokenize
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

WIDTH = 120
_INDENT = "    "


@dataclass
class Remarks:
    above: list[str] = field(default_factory=list)  # comments, and "" for a blank line
    beside: str = ""


def remarks(statement: ast.AST) -> Remarks:
    found: Remarks = vars(statement).setdefault("remarks", Remarks())
    return found


def parse(source: str) -> ast.Module:
    tree, lines = ast.parse(source), source.split("\n")
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}
    for statement in (node for node in ast.walk(tree) if isinstance(node, ast.stmt)):
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        for line in reversed([line.strip() for line in lines[: first - 1]]):
            if line and not line.startswith("#"):
                break
            remarks(statement).above.insert(0, line)
        if statement.lineno == statement.end_lineno:
            remarks(statement).beside = comments.get(statement.lineno, "")
    return tree


def unparse(tree: ast.Module) -> str:
    lines: list[str] = []
    for before, statement in zip([None, *tree.body], tree.body, strict=False):
        own = _statement(statement, "")
        if any(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in (before, statement)):
            own = ["", "", *own[next(number for number, line in enumerate(own) if line) :]]
        lines += own
    return "\n".join(lines).strip("\n") + "\n"


class _Spelling(ast.NodeTransformer):
    """`ast.unparse` prints a name as it is, so a name can stand for any text."""

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        is_plain = isinstance(node.value, str) and '"' not in node.value and repr(node.value)[0] == "'"
        return ast.Name(f'"{repr(node.value)[1:-1]}"') if is_plain else node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        """A grid keeps its brackets, as in `kernel[(n,)]`."""
        self.generic_visit(node)
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else []
        is_type = isinstance(node.value, ast.Name) and node.value.id == "tuple"
        if (
            items
            and not is_type
            and not any(isinstance(item, ast.Slice) or ast.unparse(item) == "None" for item in items)
        ):
            node.slice = ast.Name(ast.unparse(node.slice))
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        divides = isinstance(node.left, ast.BinOp) and isinstance(node.left.op, ast.Mod | ast.FloorDiv)
        if divides and isinstance(node.op, ast.Mult | ast.Mod | ast.FloorDiv):
            node.left = ast.Name(f"({ast.unparse(node.left)})")
        return node


def text(node: ast.AST) -> str:
    return ast.unparse(_Spelling().visit(copy.deepcopy(node)))


def _bare(node: ast.expr) -> str:
    return ", ".join(map(text, node.elts)) if isinstance(node, ast.Tuple) and len(node.elts) > 1 else text(node)


def _block(statements: Sequence[ast.stmt], indent: str) -> list[str]:
    return [line for statement in statements for line in _statement(statement, indent)]


def _statement(node: ast.stmt, indent: str) -> list[str]:
    own, beside = list(_code(node, indent)), remarks(node).beside
    if beside and len(own[-1]) + len(beside) + 2 <= WIDTH:
        own[-1] += f"  {beside}"
    return [*(line and indent + line for line in remarks(node).above), *own]


def _code(node: ast.stmt, indent: str) -> Iterator[str]:
    inner = indent + _INDENT
    match node:
        case ast.FunctionDef(args=ast.arguments(posonlyargs=[], kwonlyargs=[], vararg=None, kwarg=None)):
            for decorator in node.decorator_list:
                yield from _fitted(indent, "@", decorator, "")
            defaults = [None] * (len(node.args.args) - len(node.args.defaults)) + node.args.defaults
            parameters = [
                (text(name) + (f"{' = ' if name.annotation else '='}{text(default)}" if default else ""), None)
                for name, default in zip(node.args.args, defaults, strict=True)
            ]
            returns = f" -> {text(node.returns)}" if node.returns else ""
            yield from _bracketed(indent, f"def {node.name}(", parameters, f"){returns}:")
            yield from _block(node.body, inner)
        case ast.For(orelse=[]):
            yield from _fitted(indent, f"for {_bare(node.target)} in ", node.iter, ":")
            yield from _block(node.body, inner)
        case ast.While(orelse=[]) | ast.If():
            yield from _fitted(indent, "if " if isinstance(node, ast.If) else "while ", node.test, ":")
            yield from _block(node.body, inner)
            yield from [f"{indent}else:", *_block(node.orelse, inner)] * bool(node.orelse)
        case ast.Expr(ast.Constant(str(docstring))) if '"' not in docstring and "\\" not in docstring:
            yield f'{indent}"""{docstring}"""'
        case ast.Expr(value):
            yield from _fitted(indent, "", value, "")
        case ast.Assign(targets, value):
            yield from _fitted(indent, "".join(f"{_bare(target)} = " for target in targets), value, "")
        case ast.AugAssign(target, operator, value):
            yield from _fitted(indent, text(ast.AugAssign(target, operator, ast.Name(""))), value, "")
        case ast.Return(value) if value:
            yield from _fitted(indent, "return ", value, "")
        case _:
            yield textwrap.indent(text(node), indent)


def _fitted(indent: str, before: str, node: ast.expr, after: str) -> list[str]:
    """On one line, or else broken at the brackets of its longest call."""
    line = f"{indent}{before}{text(node) if after else _bare(node)}{after}"
    if len(line) <= WIDTH and not _lists_calls(node):
        return [line]
    match node:
        case ast.UnaryOp(ast.USub(), ast.Call() as call):
            return _fitted(indent, f"{before}-", call, after)
        case ast.Call(ast.Attribute(ast.Call() as receiver)) if len(text(receiver)) > len(text(node)) // 2:
            return _fitted(indent, before, receiver, text(node).removeprefix(text(receiver)) + after)
        case ast.Call(function, arguments, keywords):
            items = [("", item) for item in arguments] + [(f"{k.arg}=" if k.arg else "**", k.value) for k in keywords]
            return _bracketed(indent, f"{before}{text(function)}(", items, f"){after}")
        case ast.List(items):
            return _bracketed(indent, f"{before}[", [("", item) for item in items], f"]{after}", apart=True)
    return [f"{indent}{before}(", f"{indent}{_INDENT}{text(node)}", f"{indent}){after}"]


def _lists_calls(node: ast.AST) -> bool:
    """As an autotuner's configs do, which get a line each."""
    lists = (part for part in ast.walk(node) if isinstance(part, ast.List))
    return any(len(found.elts) > 1 and all(isinstance(item, ast.Call) for item in found.elts) for found in lists)


def _bracketed(
    indent: str, opening: str, items: Sequence[tuple[str, ast.expr | None]], closing: str, apart: bool = False
) -> list[str]:
    inner, joined = indent + _INDENT, ", ".join(label + (text(node) if node else "") for label, node in items)
    apart = apart or any(node and _lists_calls(node) for _, node in items)
    if not apart and len(line := f"{indent}{opening}{joined}{closing}") <= WIDTH:
        return [line]
    body = [inner + joined]
    if apart or len(body[0]) > WIDTH:
        body = [line for label, node in items for line in _fitted(inner, label, node or ast.Name(""), ",")]
    return [indent + opening, *body, indent + closing]
