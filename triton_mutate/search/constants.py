"""The numbers that some code mentions. They say which sizes and values it may treat apart."""

import ast
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from triton_mutate.ir.module import Module

_LARGEST = 2**40
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: lambda base, power: base**power if abs(power) <= 64 else None,
    ast.LShift: lambda base, shift: base << shift if shift <= 64 else None,
}
_COMPARING = frozenset(
    """
    arith.cmpi arith.minsi arith.maxsi arith.minui arith.maxui scf.for
    arith.cmpf arith.minnumf arith.maxnumf arith.minimumf arith.maximumf tt.clampf
    """.split()
)


@dataclass(frozen=True)
class Constants:
    thresholds: frozenset[int] = frozenset()
    moduli: frozenset[int] = frozenset()
    floats: frozenset[float] = frozenset()  # that the elements of some tensor are compared with

    def __or__(self, other: "Constants") -> "Constants":
        return Constants(self.thresholds | other.thresholds, self.moduli | other.moduli, self.floats | other.floats)


@lru_cache(maxsize=8)
def in_source(source: bytes | str, with_floats: bool = False) -> Constants:
    """The whole numbers in some Python, with `2**20` and the like worked out. Tuning options do not count."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Constants()
    nodes = list(_walk(tree))
    values: dict[ast.AST, int] = {}
    for node in reversed(nodes):  # children first
        if (value := _fold(node, values)) is not None and abs(value) <= _LARGEST:
            values[node] = value
    inner = {child for node in values for child in ast.iter_child_nodes(node)}
    moduli = {
        values[node.right] + isinstance(node.op, ast.BitAnd)
        for node in nodes
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod | ast.BitAnd) and node.right in values
    }
    thresholds = {abs(value) for node, value in values.items() if node not in inner}
    literals = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, int | float))
    floats = frozenset(_as_fp32(value) for value in literals if abs(value) < 1e38) if with_floats else frozenset()
    return Constants(frozenset(thresholds), frozenset(modulus for modulus in moduli if modulus > 1), floats)


def _as_fp32(value: float) -> float:
    return float(np.float32(value))


@lru_cache(maxsize=256)
def in_kernel(module: Module) -> Constants:
    """The constants that a compiled kernel compares with, or takes a remainder by."""
    known = {op.results[0]: op.attributes["value"] for op in module.ops if op.name == "arith.constant"}

    def used_by(names: frozenset[str]) -> list[Any]:
        found = (known.get(operand) for op in module.ops if op.name in names for operand in op.operands)
        return [value for value in found if value is not None]

    compared = used_by(_COMPARING)
    floats = (float(value) for value in compared if value.dtype.kind not in "ib")
    return Constants(
        frozenset(abs(int(value)) for value in compared if value.dtype.kind == "i"),
        frozenset(int(value) for value in used_by(frozenset(["arith.remsi", "arith.remui"])) if value > 1),
        frozenset(abs(value) for value in floats if value and math.isfinite(value)),
    )


def _walk(tree: ast.AST) -> Iterator[ast.AST]:
    pending = [tree]
    while pending:
        node = pending.pop()
        is_config = isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) == "Config"
        if not is_config and not (isinstance(node, ast.keyword) and node.arg in ("num_warps", "num_stages", "axis")):
            yield node
            pending += ast.iter_child_nodes(node)


def _fold(node: ast.AST, values: dict[ast.AST, int]) -> int | None:
    value = None
    if isinstance(node, ast.Constant):
        value = node.value
    elif isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC and node.left in values and node.right in values:
        try:
            value = _ARITHMETIC[type(node.op)](values[node.left], values[node.right])
        except (ArithmeticError, ValueError):
            return None
    if isinstance(value, float) and value.is_integer() and value >= 1000:  # as in `n > 1e6`
        return int(value)
    return value if type(value) is int else None
