"""Which way a kernel's conditions went. A place is named by its line, so it is the same in every specialisation."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from triton_mutate.ir.module import Block, Module, Operation
from triton_mutate.simulator.frame import Frame
from triton_mutate.simulator.observer import Observer
from triton_mutate.simulator.ops.arithmetic import INTEGER
from triton_mutate.simulator.values import Value

_EXTREMES = frozenset("arith.minsi arith.maxsi arith.minui arith.maxui".split())
_CONNECTIVES = frozenset("arith.andi arith.ori arith.xori".split())
_UNCHANGING = frozenset("tt.splat tt.broadcast tt.expand_dims arith.extsi arith.extui arith.trunci".split())
_PREDICATES = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}


class Condition(NamedTuple):
    """One place in a kernel."""

    line: int | None
    name: str  # of its op, or of the predicate of a comparison
    constant: int | None = None  # that it compares with
    is_branch: bool = False  # it is a whole condition, and not a part of one

    @property
    def is_ordering(self) -> bool:
        return self.name[-2:] in ("lt", "le", "gt", "ge") and self.constant not in (0, 1)


Outcomes = set[tuple[Condition, bool]]


class Coverage(Observer):
    """Notes the branches that run. The compiler turns small ones into a `select` on a scalar."""

    def __init__(self) -> None:
        self.outcomes: Outcomes = set()

    def on_block(self, block: Block, frame: Frame) -> None:
        if block.label:  # what follows an early `return`, or is one
            self.outcomes.add((Condition(block.ops[0].line, block.ops[0].name, is_branch=True), True))

    @staticmethod
    def watches(op: Operation) -> bool:
        return op.name in ("arith.select", "scf.if")

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        if (condition := operands[0]).ndim == 1:
            place = Condition(op.line, "if", is_branch=True)
            self.outcomes.update([(place, bool(condition.all())), (place, bool(condition.any()))])


def outcomes_of_arguments(module: Module, grid: Sequence[int], arguments: Sequence[Any]) -> Outcomes:
    """The conditions that follow from a launch's scalars and its grid alone. Nothing needs to run for these."""
    ops, whole = _uniform_ops(module)
    values: dict[str, Any] = {
        name: np.float32(value) if isinstance(value, float) else np.int64(value % 2**63 if value >= 2**63 else value)
        for name, value in zip(module.entry.blocks[0].arguments, arguments, strict=True)
        if isinstance(value, int | float)
    }
    constants: dict[str, int] = {}
    outcomes: Outcomes = set()
    with np.errstate(all="ignore"):
        for op in ops:
            (result,), operands = op.results, [values.get(name) for name in op.operands]
            values.pop(result, None)  # names repeat across regions
            if any(operand is None for operand in operands) or (value := _evaluate(op, grid, operands)) is None:
                continue
            values[result] = value
            if op.name == "arith.constant" and value.dtype.kind == "i":
                constants[result] = int(value)
            constant = next((constants[name] for name in op.operands if name in constants), None)
            if op.name in ("arith.cmpi", "arith.cmpf"):
                outcomes.add((Condition(op.line, op.keywords[0], constant), bool(value)))
            elif op.name in _EXTREMES:
                outcomes.add((Condition(op.line, op.name, constant), bool(value == operands[0])))
            if result in whole and op.name != "arith.constant":
                outcomes.add((Condition(op.line, op.name, constant, is_branch=True), bool(value)))
    parameters = zip(module.entry.blocks[0].arguments, module.entry.parameters, strict=True)
    flags = (name for name, kind in parameters if kind.element == "i1" and name in values)
    return outcomes | {(Condition(None, name, is_branch=True), bool(values[name])) for name in flags}


def _evaluate(op: Operation, grid: Sequence[int], operands: list[Any]) -> Any:
    if op.name == "arith.constant":
        value = op.attributes["value"]
        return value if value is None or value.dtype.kind != "i" else np.int64(value)
    if op.name == "tt.get_num_programs":
        return np.int64(grid["xyz".index(op.keywords[0])])
    if op.name in ("arith.cmpi", "arith.cmpf"):
        predicate = _PREDICATES.get(op.keywords[0][-2:])
        return predicate and getattr(np, predicate)(*operands)
    if op.name in _UNCHANGING:
        return operands[0]
    if op.name == "arith.select":
        return operands[1] if operands[0] else operands[2]
    return INTEGER[op.name](*(np.array([operand], np.int64) for operand in operands))[0]


@lru_cache(maxsize=256)
def _uniform_ops(module: Module) -> tuple[list[Operation], set[str]]:
    """The ops that a condition on the arguments may need, and the truth values that other code acts on."""
    parameters = zip(module.entry.blocks[0].arguments, module.entry.parameters, strict=True)
    uniform = {name for name, kind in parameters if not kind.pointer and not kind.descriptor}
    known = {
        "arith.constant",
        "tt.get_num_programs",
        "arith.cmpi",
        "arith.cmpf",
        "arith.select",
        *_UNCHANGING,
        *INTEGER,
    }
    ops, truths, whole = [], set[str](), set[str]()
    for op in module.ops:
        if op.name in known and uniform.issuperset(op.operands):
            ops.append(op)
            uniform.update(op.results)
            if op.name in ("arith.cmpi", "arith.cmpf") or (op.name in _CONNECTIVES and truths.issuperset(op.operands)):
                truths.update(op.results)
                continue
        if op.name not in ("llvm.intr.assume", "tt.assert"):
            whole.update(truths.intersection(op.operands))
    needed, kept = set(), []
    for op in reversed(ops):
        if op.results[0] in needed or op.results[0] in truths or op.name in _EXTREMES:
            needed.update(op.operands)
            kept.append(op)
    return kept[::-1], whole
