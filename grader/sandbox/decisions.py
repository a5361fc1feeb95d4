"""Notes the choices that a candidate's Python makes, so that the grader can look for inputs that change them.

They only steer the search. A candidate that hid them would be tried on fewer inputs, and pass no check by that.
"""

import ast
import builtins
import enum
import zlib
from collections import Counter
from collections.abc import Callable
from typing import Any

_MOST = 4096
_PLAIN = (bool, int, float, str, tuple, list, dict, set, type(None))  # whose truth can be asked with no effect
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class Choice(enum.IntEnum):
    """What kind of place makes a decision. A place's number, modulo 8, is its kind."""

    BRANCH = 0  # a whole condition: other code runs, or other values are used
    ORDERING = 1  # a `<` or the like, which a size may tip
    PART = 2  # any other part of a condition
    EXTREME = 3  # which argument of `min` or `max` wins
    SEARCH = 4  # how often a condition was false before it was true, as in a look-up in a table
    VALIDATION = 5  # a condition that only decides whether to raise

    @classmethod
    def at(cls, place: int) -> "Choice":
        return cls(min(place % 8, max(cls)))

    def place(self, *where: object) -> int:
        return zlib.crc32(repr(where).encode()) * 8 + self

    @classmethod
    def of_comparison(cls, node: ast.AST) -> "Choice":
        """`n > 0` is true of every size, so it is no ordering."""
        if not isinstance(node, ast.Compare) or not any(isinstance(op, _ORDERINGS) for op in node.ops):
            return cls.PART
        trivial = [side for side in (node.left, *node.comparators) if getattr(side, "value", None) in (0, 1)]
        return cls.PART if len(trivial) == len(node.ops) else cls.ORDERING


class Decisions:
    def __init__(self) -> None:
        self._made: set[tuple[int, int]] = set()
        self._misses = Counter[int]()
        self._compiling: set[tuple[int, int]] = set()
        self._by_kernel: dict[str, set[tuple[int, int]]] = {}
        vars(builtins).update(__decided__=self._decided, __extreme__=self._extreme)

    def take(self) -> tuple[tuple[int, int], ...]:
        """What was decided since the last time."""
        made, self._made = self._made, set()
        self._misses.clear()
        return tuple(sorted(made)[:_MOST])

    def in_front_end(self, function: str, node: ast.expr, is_test: bool, value: Any) -> None:
        if isinstance(value, _PLAIN):
            kind = Choice.BRANCH if is_test else Choice.of_comparison(node)
            self._compiling.add(
                (kind.place(function, node.lineno, node.col_offset, node.end_col_offset), int(bool(value)))
            )

    def launched(self, kernel_key: str) -> None:
        """A kernel's branches are decided when it is compiled, and hold for each of its launches."""
        decided = self._by_kernel.setdefault(kernel_key, set())
        decided |= self._compiling
        self._made |= decided
        self._compiling = set()

    def _decided(self, place: int, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            self._made.add((place, int(bool(value))))
            if not value:
                self._misses[place] += 1
            elif misses := self._misses.pop(place, 0):
                self._made.add((place - place % 8 + Choice.SEARCH, min(misses, 16)))
        return value

    def _extreme(self, place: int, function: Callable[..., Any], *arguments: Any) -> Any:
        result = function(*arguments)
        self._made.add((place, next((index for index, value in enumerate(arguments) if value is result), 0)))
        return result


def instrument(tree: ast.Module) -> ast.Module:
    """Wrap each condition, and each `min` and `max`, in a call that notes its outcome. Triton reads the text."""
    pending: list[tuple[ast.AST, bool, bool]] = [(tree, False, False)]
    while pending:
        node, in_condition, validates = pending.pop()
        for field, child in ast.iter_fields(node):
            is_test = field in ("test", "ifs")
            only_raises = isinstance(node, ast.Assert) or (
                is_test and isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)
            )
            children = child if isinstance(child, list) else [child]
            for index, inner in enumerate(children):
                if not isinstance(inner, ast.AST) or field in ("annotation", "returns"):
                    continue
                is_condition = is_test or _is_condition(inner)
                pending.append((inner, in_condition or is_condition, validates or only_raises))
                if isinstance(inner, ast.expr) and (is_condition or isinstance(node, ast.BoolOp)):
                    kinds = [Choice.of_comparison(inner), *[Choice.BRANCH] * (not in_condition)]
                    children[index] = _noting(inner, [Choice.VALIDATION] if validates or only_raises else kinds)
            setattr(node, field, children if isinstance(child, list) else children[0])
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("min", "max") and not node.keywords:
            node.args[:0] = [_place(node, Choice.EXTREME), node.func]
            node.func = ast.copy_location(ast.Name("__extreme__", ast.Load()), node)
    return tree


def _is_condition(node: ast.AST) -> bool:
    """Also `(a < b) & (c < d)`, as kernels write it."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr | ast.BitXor | ast.Mult):
        return isinstance(node.left, ast.Compare) or isinstance(node.right, ast.Compare)
    return isinstance(node, ast.Compare | ast.BoolOp)


def _noting(node: ast.expr, kinds: list[Choice]) -> ast.expr:
    for kind in kinds:
        function = ast.copy_location(ast.Name("__decided__", ast.Load()), node)
        node = ast.copy_location(ast.Call(function, [_place(node, kind), node], []), node)
    return node


def _place(node: ast.expr, kind: Choice) -> ast.expr:
    return ast.copy_location(ast.Constant(kind.place(node.lineno, node.col_offset, node.end_col_offset)), node)
