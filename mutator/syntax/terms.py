"""What a kernel's source computes, as a graph of terms and a list of effects. It holds for every specialisation.

Names vanish, and so does code whose value nothing uses. A promotion to fp32 or int64 is written as the cast that it is,
so `total + x` and `total + x.to(tl.float32)` are one term if `total` is known to be fp32.
"""

import ast
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

ROWS, COLUMNS = "[:, None]", "[None, :]"
_WIDE = {"tl.float32": ("Add", "Sub", "Mult", "Div"), "tl.int64": ("Add", "Sub", "Mult")}
_FLOAT_FUNCTIONS = frozenset(
    f"tl.{name}" for name in "exp exp2 log log2 sqrt rsqrt sqrt_rn tanh sigmoid erf sin cos abs floor ceil".split()
)
_LANEWISE = _FLOAT_FUNCTIONS | {"tl.maximum", "tl.minimum", "tl.where", "tl.fma", "tl.cdiv", "min", "max", "float"}
REDUCTIONS = ("tl.sum", "tl.max", "tl.min")
_PURE = frozenset(
    f"tl.{name}"
    for name in """arange program_id num_programs zeros zeros_like full dot trans reshape permute broadcast_to cumsum
    expand_dims argmax argmin make_block_ptr advance range static_range sum max min""".split()
) | {"range"}
_PARAMETERS = {
    "tl.load": ("pointer", "mask", "other"),
    "tl.store": ("pointer", "value", "mask"),
    "tl.where": ("condition", "x", "y"),
    "tl.cast": ("input", "dtype"),
    "tl.zeros": ("shape", "dtype"),
    "tl.full": ("shape", "value", "dtype"),
    "tl.dot": ("input", "other", "acc"),
    **dict.fromkeys(REDUCTIONS, ("input", "axis")),
}


class Opaque(Exception):
    """The source has something whose meaning is not modelled."""


@dataclass(frozen=True, eq=False)
class Term:
    """Terms that are built alike are one object. `is_lanewise` means that no lane depends on another."""

    op: str
    detail: str
    operands: tuple["Term", ...]
    is_lanewise: bool
    loops: frozenset[str]  # whose trips it may change with
    rank: int | None
    dtype: str | None


class Terms:
    """Makes terms. Two readings of a kernel share one of these."""

    def __init__(self) -> None:
        self._made: dict[tuple[object, ...], Term] = {}
        self.none = self.make("constant", "None", rank=0)

    def make(
        self,
        op: str,
        detail: str = "",
        operands: Iterable[Term] = (),
        *,
        lanewise: bool = False,
        loops: Iterable[str] = (),
        rank: int | None = None,
        dtype: str | None = None,
    ) -> Term:
        operands = tuple(operands)
        if lanewise:
            rank = _highest_rank(operands)
        within = frozenset(loops).union(*(operand.loops for operand in operands))
        key = op, detail, operands, rank, dtype
        return self._made.setdefault(key, Term(op, detail, operands, lanewise, within, rank, dtype))

    def cast(self, value: Term, dtype: str) -> Term:
        """It goes as far towards the loads as it can."""
        if value.dtype == dtype:
            return value
        if value.op == "either":
            return self.either(value.operands[0], *(self.cast(side, dtype) for side in value.operands[1:]))
        if value.op == "USub" and dtype == "tl.float32" and _is_floating(value):
            return self.make("USub", "", [self.cast(value.operands[0], dtype)], lanewise=True, dtype=dtype)
        return self.make("cast", dtype, [value], lanewise=True, dtype=dtype)

    def either(self, condition: Term, first: Term, second: Term) -> Term:
        rank = first.rank if first.rank == second.rank else None
        dtype = first.dtype if first.dtype == second.dtype else None
        return self.make("either", "", [condition, first, second], rank=rank, dtype=dtype)

    def indexed(self, value: Term, index: str) -> Term:
        """`(a < n)[:, None]` is `a[:, None] < n`."""
        if value.rank == 0:
            return value
        if value.is_lanewise and value.rank == 1:
            return self._rebuilt(value, lambda operand: self.indexed(operand, index))
        return self.make("index", index, [value], rank=2 if value.rank == 1 else None, dtype=value.dtype)

    def unindexed(self, value: Term, index: str) -> Term | None:
        """The term that `indexed` would make this one of, if there is one."""
        if value.rank == 0:
            return value
        if value.is_lanewise:
            inner = {operand: self.unindexed(operand, index) for operand in value.operands}
            return None if None in inner.values() else self._rebuilt(value, lambda operand: inner[operand] or operand)
        return value.operands[0] if (value.op, value.detail) == ("index", index) else None

    def _rebuilt(self, value: Term, change: Callable[[Term], Term]) -> Term:
        return self.make(value.op, value.detail, map(change, value.operands), lanewise=True, dtype=value.dtype)


def _is_floating(value: Term) -> bool:
    """A load that is filled with infinity is one of floats."""
    if value.op == "tl.load":
        return _is_floating(value.operands[2])
    if value.op in ("USub", "either"):
        return all(map(_is_floating, value.operands[value.op == "either" :]))
    return value.op == "float" and "inf" in value.operands[0].detail


def _highest_rank(operands: Iterable[Term]) -> int | None:
    ranks = [operand.rank for operand in operands]
    return None if None in ranks else max((rank or 0 for rank in ranks), default=0)


class Reading:
    """One version of a kernel. Raises `Opaque`."""

    def __init__(
        self,
        function: ast.FunctionDef,
        terms: Terms,
        resolve: Callable[[str], str],
        helper: Callable[[str], ast.FunctionDef | None],
        options: Mapping[str, bool],
    ) -> None:
        """It reads only the specialisations in which these constant parameters are true, or false."""
        self._options = options
        self.effects: list[Term] = []
        self.carried: dict[Term, tuple[Term, Term]] = {}  # a loop's variable: its first value, and its next
        self._terms, self._resolve, self._helper = terms, resolve, helper
        self._loops: list[str] = []
        self._loop_count = 0
        names = {resolve(ast.unparse(node.func)) for node in ast.walk(function) if isinstance(node, ast.Call)}
        rank = 0 if "tl.program_id" in names else None  # a helper may be given tiles
        self._values = {
            node.arg: terms.make("parameter", node.arg, rank=0 if node.annotation else rank)
            for node in ast.walk(function.args)
            if isinstance(node, ast.arg)
        }
        self._block(function.body)

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign(targets, value):
                    term = self._value(value)
                    for target in targets:
                        self._bind(target, term)
                case ast.AnnAssign(target, _, ast.expr() as value):
                    self._bind(target, self._value(value))
                case ast.AugAssign(target, op, value):
                    self._bind(target, self._binary(op, self._value(target), self._value(value)))
                case ast.Expr(value):
                    self._value(value)
                case ast.Return(value):
                    self._effect("return", self._value(value) if value else self._terms.none)
                case ast.Assert(test):
                    self._effect("assert", self._value(test))
                case ast.If(ast.Name(name), body, orelse) if name in self._options:
                    self._block(body if self._options[name] else orelse)
                case ast.If():
                    self._branch(statement)
                case ast.For(orelse=[]) | ast.While(orelse=[]):
                    self._loop(statement)
                case ast.Pass():
                    pass
                case _:
                    raise Opaque

    def _bind(self, target: ast.expr, value: Term) -> None:
        if isinstance(target, ast.Name):
            self._values[target.id] = value
        elif isinstance(target, ast.Tuple):
            for index, part in enumerate(target.elts):
                is_literal = value.op == "tuple" and len(value.operands) == len(target.elts)
                self._bind(part, value.operands[index] if is_literal else self._terms.make("item", str(index), [value]))
        else:
            raise Opaque

    def _effect(self, op: str, *operands: Term, detail: str = "") -> None:
        self.effects.append(self._terms.make(op, detail, operands))

    def _branch(self, statement: ast.If) -> None:
        condition, before, count = self._value(statement.test), self._values, len(self.effects)
        ends = []
        for body in (statement.body, statement.orelse):
            self._effect("branch", condition)
            self._values = dict(before)
            self._block(body)
            ends.append(self._values)
        self._close(count, markers=2)
        self._values = {}
        for name in ends[0].keys() | ends[1].keys():
            given = [end[name] for end in ends if name in end]
            first, last = given[0], given[-1]
            self._values[name] = first if first is last else self._terms.either(condition, first, last)

    def _close(self, count: int, markers: int) -> None:
        """A branch or a loop with no effect in it is none itself."""
        if len(self.effects) == count + markers:
            del self.effects[count:]
        else:
            self._effect("end")

    def _loop(self, statement: ast.For | ast.While) -> None:
        make, count, loop = self._terms.make, len(self.effects), str(self._loop_count)
        trips = self._value(statement.iter) if isinstance(statement, ast.For) else self._terms.none
        self._loop_count += 1
        self._loops.append(loop)
        stored = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
        names = {node.id for node in stored if isinstance(node.ctx, ast.Store)}
        first = {name: self._values.get(name, self._terms.none) for name in names}
        is_unrolled = trips.op == "tl.static_range"  # so a variable may change its type
        carried = {
            name: make("carried", f"{loop} {name}", loops=self._loops)
            if is_unrolled or value is self._terms.none
            else make("carried", f"{loop} {name}", loops=self._loops, rank=value.rank, dtype=value.dtype)
            for name, value in first.items()
        }
        self._values |= carried
        self._effect("loop", trips)
        if isinstance(statement, ast.For):
            self._bind(statement.target, make("counter", loop, [trips], loops=self._loops, rank=0))
        else:
            self._effect("while", self._value(statement.test))
        self._block(statement.body)
        self._close(count, markers=1)
        for name, variable in carried.items():
            self.carried[variable] = first[name], self._values[name]
            self._values[name] = make("last", loop, [variable, trips], rank=variable.rank, dtype=variable.dtype)
        self._loops.pop()

    def _value(self, node: ast.expr) -> Term:
        make = self._terms.make
        match node:
            case ast.Constant(value):
                return make("constant", repr(value), rank=0)
            case ast.Name(name) if name in self._values:
                return self._values[name]
            case ast.Name() | ast.Attribute() if self._is_global(node):
                return make("global", self._resolve(ast.unparse(node)), rank=0)
            case ast.Attribute(value, name):
                return make("attribute", name, [self._value(value)])
            case ast.BinOp(left, op, right):
                return self._binary(op, self._value(left), self._value(right))
            case ast.UnaryOp(op, operand):
                inner = self._value(operand)
                dtype = inner.dtype if isinstance(op, ast.USub) else None
                return make(type(op).__name__, "", [inner], lanewise=True, dtype=dtype)
            case ast.Compare(left, [op], [right]):
                return make(type(op).__name__, "", [self._value(left), self._value(right)], lanewise=True)
            case ast.BoolOp(op, values):
                return make(type(op).__name__, "", self._without_effects(values), lanewise=True)
            case ast.IfExp(test, body, orelse):
                return self._terms.either(self._value(test), *self._without_effects([body, orelse]))
            case ast.Tuple(parts) | ast.List(parts):
                return make("tuple", "", map(self._value, parts))
            case ast.Subscript(value, index):
                text = f"[{ast.unparse(index).strip('()')}]"
                if text in (ROWS, COLUMNS):
                    return self._terms.indexed(self._value(value), text)
                return make("subscript", "", [self._value(value), self._value(index)])
            case ast.Slice(None, None, None):
                return make("slice")
            case ast.Call():
                return self._call(node)
        raise Opaque

    def _without_effects(self, nodes: list[ast.expr]) -> list[Term]:
        """Of expressions that may not be evaluated."""
        count, values = len(self.effects), list(map(self._value, nodes))
        if len(self.effects) > count:
            raise Opaque
        return values

    def _is_global(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and node.id not in self._values

    def _binary(self, op: ast.operator, left: Term, right: Term) -> Term:
        name = type(op).__name__
        if name == "MatMult":
            raise Opaque
        dtype = next((wide for wide, ops in _WIDE.items() if name in ops and wide in (left.dtype, right.dtype)), None)
        operands = [self._terms.cast(side, dtype) if dtype else side for side in (left, right)]
        return self._terms.make(name, "", operands, lanewise=True, dtype=dtype)

    def _inlined(self, node: ast.Call) -> Term | None:
        """A helper that only returns an expression of its parameters and of `tl`."""
        is_plain = isinstance(node.func, ast.Name) and self._is_global(node.func) and not node.keywords
        match helper := self._helper(ast.unparse(node.func)) if is_plain else None:
            case ast.FunctionDef(body=[ast.Return(ast.expr() as value)]):
                parameters = [parameter.arg for parameter in helper.args.args]
                names = {inner.id for inner in ast.walk(value) if isinstance(inner, ast.Name)}
                if (
                    len(parameters) == len(node.args)
                    and names <= {"tl", *parameters}
                    and self._resolve("tl.exp") == "tl.exp"
                ):
                    arguments = dict(zip(parameters, map(self._value, node.args), strict=True))
                    outer, self._values = self._values, arguments
                    result, self._values = self._value(value), outer
                    return result
        return None

    def _call(self, node: ast.Call) -> Term:
        make, given = self._terms.make, list(node.args)
        if inlined := self._inlined(node):
            return inlined
        if self._is_global(node.func):
            name = self._resolve(ast.unparse(node.func))
        elif isinstance(node.func, ast.Attribute):
            name = "tl.cast" if node.func.attr in ("to", "cast") else f".{node.func.attr}"
            given.insert(0, node.func.value)
        else:
            raise Opaque
        operands = list(map(self._value, given))
        keywords = {str(keyword.arg): self._value(keyword.value) for keyword in node.keywords}
        usual = _PARAMETERS.get(name, ())
        operands += [keywords.pop(parameter, self._terms.none) for parameter in usual[len(operands) :]]
        is_plain = not keywords and len(operands) == len(usual or operands)
        detail, operands = " ".join(sorted(keywords)), [*operands, *(keywords[key] for key in sorted(keywords))]
        first = operands[0] if operands else self._terms.none
        if name == "tl.cast" and is_plain:
            if operands[1].op == "global":
                return self._terms.cast(first, operands[1].detail)
            target = make("dtype", "", operands[1:], rank=0)
            return make("cast", "", [first, target], lanewise=True)
        if name == "tl.load" and "volatile" not in detail:
            return make(name, f"{detail} after {len(self.effects)}", operands, loops=self._loops, rank=first.rank)
        if name in _LANEWISE and is_plain:
            values = operands[1:] if name == "tl.where" else operands
            is_float = name not in ("tl.cdiv", "float") and any(value.dtype == "tl.float32" for value in values)
            return make(name, "", operands, lanewise=True, dtype="tl.float32" if is_float else None)
        if name in ("tl.max", "tl.min") and is_plain and _is_floating(first):  # Triton widens their floats
            operands[0] = self._terms.cast(first, "tl.float32")
        if name in _PURE:
            rank, dtype = _result_type(name, operands) if is_plain else (None, None)
            return make(name, detail, operands, rank=rank, dtype=dtype)
        self._effect(name, *operands, detail=detail)
        return make("result", str(len(self.effects)), loops=self._loops)


def _result_type(name: str, operands: list[Term]) -> tuple[int | None, str | None]:
    """The rank and the dtype, as far as the source tells."""
    first, last = operands[0], operands[-1]
    if name in ("tl.zeros", "tl.full"):
        return len(first.operands) if first.op == "tuple" else None, last.detail if last.op == "global" else None
    if name in REDUCTIONS:
        rank = 0 if last.detail == "None" else first.rank - 1 if first.rank else None
        return rank, first.dtype if first.dtype == "tl.float32" else None
    return {"tl.arange": 1, "tl.program_id": 0, "tl.num_programs": 0, "tl.dot": first.rank}.get(name), None
