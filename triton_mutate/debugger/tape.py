"""A tape: all that one program did, as the values that its ops made and as the statements of its source.

These types link to each other in every direction, so none has a `repr` that would follow the links.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from triton_mutate.base.views import Shape
from triton_mutate.ir.marks import Event, Mark
from triton_mutate.ir.memory_effects import USES, Use
from triton_mutate.ir.module import Operation, Type
from triton_mutate.simulator.frame import program_ids
from triton_mutate.simulator.memory import ADDRESS_BITS, owner_of
from triton_mutate.simulator.values import Pointers, Value

if TYPE_CHECKING:
    from triton_mutate.debugger.launches import Launch

_MASK_POSITIONS = {"tt.load": 1, "tt.atomic_load": 1, "tt.store": 2, "tt.atomic_store": 2, "tt.atomic_rmw": 2}


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """One result of one run of an op. An op with no result has one node too, and an argument has one with no op."""

    tape: "Tape"
    clock: int  # how many ops the launch had run
    op: Operation | None
    inputs: tuple["Node", ...]
    shape: Shape
    value: Value | None  # with a program axis of size 1
    result: int = 0  # which of the op's
    access: "Access | None" = None
    step: "Step | None" = None  # of an access: the statement that made it

    @property
    def name(self) -> str:
        return self.op.name if self.op else ""

    @property
    def compact(self) -> np.ndarray:
        """Its lanes, or their addresses. An axis along which they do not change may have size 1."""
        assert self.value is not None
        return self.value.addresses()[0, ...] if isinstance(self.value, Pointers) else self.value[0, ...]

    @property
    def array(self) -> np.ndarray:
        return np.broadcast_to(self.compact, self.shape)


@dataclass(eq=False, repr=False)
class Access:
    """One load, store or atomic of one program."""

    node: Node
    writes_before: int  # the length of the launch's log of writes when it began
    touched: list[tuple[np.ndarray, np.ndarray]]  # lanes with their addresses; only for an access by descriptor

    @property
    def use(self) -> Use:
        return USES[self.node.name]

    @property
    def line(self) -> int | None:
        return self.node.op.line if self.node.op else None

    @property
    def reads(self) -> bool:
        assert self.node.op
        return bool(self.node.op.results)

    @property
    def item_size(self) -> int:
        assert self.node.op
        return self.node.op.types[0].dtype.itemsize

    @property
    def is_by_descriptor(self) -> bool:
        return self.node.name.startswith("tt.descriptor")

    @property
    def mask(self) -> Node | None:
        position = _MASK_POSITIONS.get(self.node.name, len(self.node.inputs))
        return self.node.inputs[position] if position < len(self.node.inputs) else None

    @property
    def stored(self) -> Node | None:
        if self.use is Use.READ or self.node.name in ("tt.atomic_load", "tt.atomic_poll"):
            return None
        return self.node.inputs[-1 if self.is_by_descriptor or self.node.name == "tt.atomic_cas" else 1]

    @cached_property
    def active(self) -> np.ndarray:
        """For each lane in order, whether its mask is true."""
        if self.is_by_descriptor:
            return self._addresses != 0
        return np.broadcast_to(self.mask.compact if self.mask else True, self.node.shape).reshape(-1)

    @cached_property
    def buffer(self) -> int:
        """The one that its first active lane points into."""
        first = self.node.inputs[0].compact[0] if self.is_by_descriptor else self._addresses[self.active.argmax()]
        return int(owner_of(first)) - 1

    @cached_property
    def bytes(self) -> np.ndarray:
        """Where each lane points in that buffer. A descriptor's lanes that are past its edge point nowhere."""
        return self._addresses - ((self.buffer + 1) << ADDRESS_BITS)

    @cached_property
    def _addresses(self) -> np.ndarray:
        if not self.is_by_descriptor:
            return self.node.inputs[0].array.reshape(-1)
        addresses = np.zeros(self.node.shape, np.int64).reshape(-1)
        for lanes, touched in self.touched:
            addresses[lanes] = touched
        return addresses


@dataclass(eq=False, repr=False, frozen=True)
class Variable:
    name: str
    step: "Step"  # the one that assigned it
    node: Node | None  # None for a constant of the compiler's
    kind: Type | None = None
    unsigned: bool = False
    constant: str = ""


@dataclass(eq=False, repr=False)
class Step:
    """One run of one statement."""

    tape: "Tape"
    number: int  # on its tape
    clock: int
    mark: Mark
    trips: tuple[int, ...]  # which trip of each loop around it, outermost first
    assigned: list[Variable] = field(default_factory=list)
    read: list[Variable] = field(default_factory=list)
    # The loops and branches that decided whether it runs or what it reads, and the returns of what it called.
    causes: list["Step"] = field(default_factory=list)
    scope: dict[str, Variable] = field(default_factory=dict)  # after it
    accesses: list[Access] = field(default_factory=list)
    is_finished: bool = True  # or the program stopped within it
    is_breakpoint: bool = False

    @property
    def place(self) -> tuple[str, int]:
        return self.mark.file, self.mark.line

    def covers(self, line: int | None) -> bool:
        return line is not None and self.mark.line <= line <= self.mark.last_line

    @property
    def is_minor(self) -> bool:
        """Another step of the same line says more."""
        return self.mark.event in (Event.CALL, Event.LOOP_END)


@dataclass(eq=False, repr=False)
class Tape:
    launch: "Launch"
    program: int
    nodes: list[Node] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)  # empty unless the kernel has marks
    writes: list[Access] = field(default_factory=list)  # one for each of its entries in the launch's log
    is_cut: bool = False  # it was too long to keep whole

    @property
    def ids(self) -> tuple[int, ...]:
        return program_ids(self.launch.grid, self.program)

    @property
    def accesses(self) -> list[Access]:
        return [node.access for node in self.nodes if node.access]
