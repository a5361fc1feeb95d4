"""Proves that an edit to a kernel changes nothing that it stores or returns, for any finite input but float64.

Two terms are compared only on the lanes that matter. In

    x = tl.load(x_ptr + i, mask=i < n, other=1.0)
    tl.store(out_ptr + i, 2 * x, mask=i < n)

the stored value matters only where `i < n`. That knowledge goes down to the load, where it makes `other` irrelevant.
So does a product that is zero wherever a mask is false: in `tl.sum(x * y)`, if `y` is filled with 0, so is the product.
"""

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import libcst as cst

from triton_mutate.mutator.syntax.function import Function
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.terms import COLUMNS, REDUCTIONS, ROWS, Opaque, Reading, Term, Terms
from triton_mutate.mutator.syntax.text import Edit, apply_edits
from triton_mutate.mutator.syntax.tuning import changes_only_a_key

Known = frozenset[Term]  # conditions that hold on every lane that matters
_NOTHING: Known = frozenset()
_FINITE = 65504.0  # stands for the largest value of any dtype, so whatever may exceed it may be infinite


class Prover:
    """For the edits to one file."""

    def __init__(self, code: str, helper_source: Callable[[str], str | None] = lambda name: None) -> None:
        """With the source of a helper that only returns an expression, a proof can see into it."""
        self._source, self._helper_source = Source(code), helper_source
        self._resolve = cache(self._meaning)

    def proves_equivalent(self, edits: Sequence[Edit]) -> bool:
        """False says only that there is no proof."""
        source = self._source
        for kernel in source.kernels:
            start, end = source.span(kernel.node)
            if source.span(kernel.node.body)[0] <= edits[0].start and edits[-1].end <= end:
                old = source.code[start:end]
                new = apply_edits(old, (Edit(edit.start - start, edit.end - start, edit.text) for edit in edits))
                terms, options = Terms(), _options_around(kernel, edits)
                try:
                    first, second = (
                        Reading(_function_in(text), terms, self._resolve, self._helper, options) for text in (old, new)
                    )
                    return _Comparison(first, second, terms).agrees()
                except (Opaque, SyntaxError, RecursionError):
                    return False
        return changes_only_a_key(source, edits)

    def _helper(self, name: str) -> ast.FunctionDef | None:
        return _function_in(text) if (text := self._helper_source(name)) else None

    def _meaning(self, name: str) -> str:
        is_dotted = all(part.isidentifier() for part in name.split("."))
        return self._source.resolve(cst.parse_expression(name), in_kernel=True) if is_dotted else ""


def _function_in(text: str) -> ast.FunctionDef:
    is_indented = next(line for line in text.splitlines() if line.strip() and line.lstrip()[0] != "#")[0].isspace()
    tree = ast.parse("if True:\n" * is_indented + text)
    return next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


def _options_around(kernel: Function, edits: Sequence[Edit]) -> dict[str, bool]:
    """The constant parameters without which the edits are not even compiled."""
    options = {}
    for branch in kernel.find(cst.If):
        if isinstance(branch.test, cst.Name) and kernel.is_constexpr(name := branch.test.value):
            for truth, part in ((True, branch.body), (False, branch.orelse)):
                start, end = kernel.source.span(part) if part else (0, 0)
                if start < edits[0].start and edits[-1].end < end and name not in kernel.assignments:
                    options[name] = truth
    return options


def _conjuncts(mask: Term) -> Known:
    return _NOTHING.union(*map(_conjuncts, mask.operands)) if mask.op in ("BitAnd", "And") else frozenset([mask])


def _masks_in(term: Term) -> Iterator[Known]:
    """Of the loads that it is made of, lane by lane."""
    if term.op == "tl.load":
        yield _conjuncts(term.operands[1])
    for operand in dict.fromkeys(term.operands) if term.op in ("Mult", "cast") else ():
        yield from _masks_in(operand)


def _bound_outside(term: Term, mask: Known, depth: int = 12) -> float:
    """How large it can be on the lanes where a mask is false."""
    if term.op == "constant":
        return abs(value) if isinstance(value := ast.literal_eval(term.detail), int | float) else math.inf
    if term.op == "tl.load":
        own, other = term.operands[1:3]
        fill = 0 if own.detail == "None" else _bound_outside(other, mask, depth)
        return fill if mask <= _conjuncts(own) and own.detail != "None" else max(fill, _FINITE)
    if not depth or not (
        term.op in ("Add", "Sub", "Mult", "tl.tanh") or (term.op, term.detail) == ("cast", "tl.float32")
    ):
        return math.inf
    bounds = [_bound_outside(operand, mask, depth - 1) for operand in term.operands]
    bound = math.prod(bounds) if term.op == "Mult" else sum(bounds)
    return math.inf if not bound <= _FINITE else min(bound, 1) if term.op == "tl.tanh" else bound


class _Comparison:
    """Every step must hold, so a pair that is being compared may be assumed equal when a loop leads back to it."""

    def __init__(self, first: Reading, second: Reading, terms: Terms) -> None:
        self._first, self._second, self._terms = first, second, terms
        self._pending: list[tuple[Term, Term, Known]] = []

    def agrees(self) -> bool:
        if len(self._first.effects) != len(self._second.effects):
            return False
        self._pending += [(a, b, _NOTHING) for a, b in zip(self._first.effects, self._second.effects, strict=True)]
        seen = set()
        while self._pending:
            if (pair := self._pending.pop()) not in seen:
                seen.add(pair)
                if not self._step(*pair):
                    return False
        return True

    def _step(self, a: Term, b: Term, known: Known) -> bool:
        a, b = self._simplified(a, known), self._simplified(b, known)
        if (a.op, a.detail, len(a.operands)) != (b.op, b.detail, len(b.operands)):
            return False
        if a.op == "carried":
            loop = a.detail.split()[0]
            steady = frozenset(condition for condition in known if loop not in condition.loops)
            if a not in self._first.carried or b not in self._second.carried:
                return False
            pairs = zip(self._first.carried[a], self._second.carried[b], strict=True)
            self._pending += [(x, y, steady) for x, y in pairs]
            return True
        for mask in set(_masks_in(a)) if a.op == "Mult" else ():
            if _bound_outside(a, mask) == _bound_outside(b, mask) == 0:
                known |= mask
        for x, y, inner in zip(a.operands, b.operands, self._known_of_operands(a, known), strict=False):
            if inner is not None:
                self._pending.append((x, y, inner))
        return True

    def _simplified(self, term: Term, known: Known) -> Term:
        """Without a guard that holds anyway."""
        if term.op == "tl.where" and term.operands[2].op == "constant" and _conjuncts(term.operands[0]) <= known:
            return self._simplified(term.operands[1], known)
        if term.op == "Mult":
            value, mask = term.operands
            mask = mask.operands[0] if mask.op == "cast" and mask.detail == value.dtype else mask
            if mask.op in ("Lt", "LtE", "Gt", "GtE", "BitAnd") and _conjuncts(mask) <= known:
                return self._simplified(value, known)
        return term

    def _known_of_operands(self, term: Term, known: Known) -> list[Known | None]:
        """For each operand, what holds on its lanes that matter. None if none do."""
        terms, operands = self._terms, term.operands
        found: list[Known | None] = []
        if term.op == "tl.load":
            mask = _conjuncts(operands[1])
            found = [mask, _NOTHING, None if mask <= known else known]
        elif term.op == "tl.store":
            found = [_conjuncts(operands[2])] * 2
        elif term.op == "tl.where":
            found = [_NOTHING, known | _conjuncts(operands[0]), known]
        elif term.is_lanewise:
            found = [known] * len(operands)
        elif term.op == "either":
            found = [_NOTHING, known, known]
        elif term.op == "last":
            found = [known]
        elif term.op == "index" and term.rank == 2:
            found = [frozenset(filter(None, (terms.unindexed(condition, term.detail) for condition in known)))]
        elif term.op in REDUCTIONS and term.rank == 1 and operands[1].detail in ("0", "1"):
            index = COLUMNS if operands[1].detail == "0" else ROWS
            found = [frozenset(terms.indexed(condition, index) for condition in known if condition.rank == 1)]
        elif term.op == "tl.dot" and operands[0].rank == operands[1].rank == 2:
            sides = (frozenset(c for c in known if terms.unindexed(c, index)) for index in (ROWS, COLUMNS))
            found = [*sides, known]
        return [*found, *[_NOTHING] * (len(operands) - len(found))]
