"""A kernel's IR as typed data: functions, which hold blocks, which hold operations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from triton_mutate.base.errors import Unsupported
from triton_mutate.ir.dtypes import IR_DTYPES

_INCIDENTAL = frozenset("tt.func arith.constant tt.splat tt.broadcast arith.sitofp scf.for".split())


@dataclass(frozen=True)
class Type:
    shape: tuple[int, ...]
    element: str  # for a pointer, what it points to
    pointer: bool = False
    descriptor: bool = False
    unsigned: bool = False  # only a descriptor's integers say so; all others have no sign

    @cached_property
    def dtype(self) -> np.dtype:
        if self.element not in IR_DTYPES:
            raise Unsupported(f"the simulator lacks the type {self.element}")
        return IR_DTYPES[self.element]

    @cached_property
    def numel(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Successor:
    """Where a branch leads, and how many of its operands it passes to that block."""

    label: str
    passed: int


@dataclass(eq=False)
class Operation:
    name: str
    results: list[str] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    # Each is a bool, an int, a str or a tuple of ints. A constant's "value" is an array with no axes.
    attributes: dict[str, Any] = field(default_factory=dict)
    keywords: tuple[str, ...] = ()  # the bare words before its signature, such as a comparison's predicate
    strings: tuple[str, ...] = ()  # such as a message, or inline assembly
    symbol: str | None = None  # the function that it defines or calls
    successors: tuple[Successor, ...] = ()
    types: tuple[Type, ...] = ()  # those of its signature: the first is an operand's, and the last a result's
    regions: list[list["Block"]] = field(default_factory=list)
    file: str | None = None
    line: int | None = None
    fused: "Operation | None" = None  # the multiplication that this addition or subtraction is fused with

    @cached_property
    def captured(self) -> frozenset[str]:
        """The values from outside that its regions use."""
        return frozenset(name for region in self.regions for block in region for name in block.free)


@dataclass(eq=False)
class Block:
    label: str = ""
    arguments: list[str] = field(default_factory=list)
    ops: list[Operation] = field(default_factory=list)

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
    def ops(self) -> list[Operation]:
        return [op for function in self.functions.values() for op in walk(function.blocks)]

    @cached_property
    def skeleton(self) -> tuple[tuple[str, Type], ...]:
        """The ops on floats and on memory, in order. It stays the same if only the arithmetic on indices changes."""
        return tuple(
            (op.name, op.types[-1])
            for op in self.ops
            if op.name.startswith(("tt.load", "tt.store", "tt.atomic"))
            or (any("f" in kind.element and not kind.pointer for kind in op.types) and op.name not in _INCIDENTAL)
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


def walk(blocks: list[Block]) -> Iterator[Operation]:
    for block in blocks:
        for op in block.ops:
            yield op
            for region in op.regions:
                yield from walk(region)
