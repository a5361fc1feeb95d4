"""The observer that makes tapes, and logs which program wrote where."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from triton_mutate.debugger.statements import Statements
from triton_mutate.debugger.tape import Access, Node, Tape
from triton_mutate.ir.marks import mark_of
from triton_mutate.ir.memory_effects import USES, Use
from triton_mutate.ir.module import Block, Operation
from triton_mutate.simulator.blocks import TERMINATORS
from triton_mutate.simulator.frame import Frame, LaunchState
from triton_mutate.simulator.lanes import ActiveLanes
from triton_mutate.simulator.memory import ADDRESS_BITS, owner_of
from triton_mutate.simulator.observer import MemoryAccess, Observer
from triton_mutate.simulator.values import Pointers, Value

MOST_OPS = 100_000  # of one program
MOST_BYTES = 2**29  # of the values of all the programs that are recorded at once
_CONTROL = ("scf.for", "scf.while", "scf.if", "tt.call")


@dataclass(frozen=True, slots=True)
class Write:
    """One store or atomic, by all the programs that ran it together."""

    buffer: int
    item_size: int
    is_atomic: bool
    lanes: ActiveLanes
    programs: np.ndarray
    numbers: np.ndarray  # how many writes each of them had made before


@dataclass(slots=True)
class _Position:
    block: Block
    names: dict[str, Node]  # the values of the function that it is in
    done: int = 0  # how many of its ops have run

    @property
    def next_op(self) -> Operation | None:
        op = self.block.ops[self.done] if self.done < len(self.block.ops) else None
        return None if op is None or op.name in TERMINATORS else op

    def passed_on(self) -> list[Node]:
        """The operands of its terminator."""
        return [self.names[name] for op in self.block.ops[self.done :] for name in op.operands]


@dataclass
class _Program:
    """Follows one program through its blocks, so that each value is linked to those that it was made from."""

    tape: Tape
    statements: Statements
    stack: list[_Position] = field(default_factory=list)
    touched: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    writes_before: int | None = None  # of the access that is under way
    writes: int = 0

    def enter(self, block: Block, frame: Frame, row: int, clock: int) -> None:
        ended = self.stack.pop() if self.stack and self.stack[-1].next_op is None else None
        owner = self.stack[-1].next_op if self.stack else None
        names = ended.names if ended else self.stack[-1].names if self.stack else {}
        given = ended.passed_on() if ended else [names[name] for name in owner.operands] if owner else []
        if ended and ended.block.ops and (branch := ended.block.ops[-1]).successors:
            first, *_ = branch.successors
            given = given[branch.name == "cf.cond_br" :][: first.passed] if first.label == block.label else given
        elif not ended and owner and owner.name == "tt.call":
            names = {}
        # What is carried comes last in each list, after any bounds, index or condition.
        fresh = 1 if owner and owner.name == "scf.for" else max(len(block.arguments) - len(given), 0)
        for name in block.arguments[:fresh]:
            names[name] = Node(self.tape, clock, None, (), (), _of_row(frame.values[name], row))
        names.update(zip(reversed(block.arguments[fresh:]), reversed(given), strict=False))
        self.stack.append(_Position(block, names))

    def finish(self, op: Operation, results: Sequence[Value], clock: int) -> None:
        if op.name in _CONTROL:
            ended = self.stack.pop() if self.stack[-1].next_op is None else None
            names = self.stack[-1].names
            given = ended.passed_on() if ended else [names[name] for name in op.operands]
            names.update(zip(reversed(op.results), reversed(given), strict=False))
        else:
            names = self.stack[-1].names
            inputs = tuple(names[name] for name in op.operands)
            if mark := mark_of(op):
                self.statements.reach(mark, op, inputs, clock)
            else:
                names.update(zip(op.results, self._add(op, inputs, results, clock), strict=False))
        self.stack[-1].done += 1

    def stop(self, line: int | None, clock: int) -> None:
        """The launch has ended. If this program was stopped within a statement, keep what it did there."""
        if not self.stack or (op := (top := self.stack[-1]).next_op) is None or op.line != line:
            return
        if op.name in USES:
            self._add(op, tuple(top.names[name] for name in op.operands), (), clock)
        coming = (mark_of(later) for later in top.block.ops[top.done :])
        if mark := next((mark for mark in coming if mark), None):
            self.statements.interrupt(mark, clock + 1)

    def _add(self, op: Operation, inputs: tuple[Node, ...], results: Sequence[Value], clock: int) -> list[Node]:
        shape = op.types[-1].shape if op.types and op.name != "tt.make_tensor_descriptor" else ()
        nodes = [
            Node(self.tape, clock, op, inputs, shape, value, number) for number, value in enumerate(results or [None])
        ]
        self.tape.nodes += nodes
        if op.name in USES:
            nodes[0].access = access = Access(nodes[0], self.writes_before or 0, self.touched)
            self.tape.writes += [access] * self.writes
            self.statements.accesses.append(access)
            self.touched, self.writes_before, self.writes = [], None, 0
        return nodes


class Recorder(Observer):
    """A tape that grows past the limits is cut, and the launch goes on."""

    def __init__(self, tapes: Iterable[Tape], programs: int) -> None:
        self.log: list[Write] = []
        self._programs = {tape.program: _Program(tape, Statements(tape)) for tape in tapes}
        self._written = np.zeros(programs, np.int32)
        self._clock = self._bytes = 0
        self._within: set[Block] = set()  # the regions of reductions, which run once for each lane
        self._is_within = False
        self._rows: tuple[np.ndarray | None, list[tuple[int, _Program]]] = None, []

    def on_launch(self, launch: LaunchState) -> None:
        ops = launch.kernel.module.ops
        self._reductions = {op for op in ops if op.regions and op.name not in _CONTROL}
        self._within = {op.regions[0][0] for op in self._reductions}

    def on_block(self, block: Block, frame: Frame) -> None:
        self._is_within = self._is_within or block in self._within
        if not self._is_within:
            self._clock += 1
            for row, program in self._recorded(frame):
                program.enter(block, frame, row, self._clock)

    @staticmethod
    def watches(op: Operation) -> bool:
        return True

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        if self._is_within and op not in self._reductions:
            return
        self._is_within = False
        self._clock += 1
        for row, program in self._recorded(frame):
            kept = [] if op.name in _CONTROL else [_of_row(value, row) for value in results]
            self._bytes += sum(value.nbytes for value in kept if isinstance(value, np.ndarray))
            program.finish(op, kept, self._clock)
            if len(program.tape.nodes) > MOST_OPS or self._bytes > MOST_BYTES:
                program.tape.is_cut = True
                del self._programs[program.tape.program]
                self._rows = None, []

    def on_overrun(self, access: MemoryAccess, outside: np.ndarray) -> None:
        self.before_access(access)

    def before_access(self, access: MemoryAccess) -> None:
        active = access.active
        for row, program in self._recorded(access.frame):
            program.writes_before = len(self.log) if program.writes_before is None else program.writes_before
            if access.op.name.startswith("tt.descriptor"):
                rows, lanes = np.divmod(active.positions().reshape(-1), np.prod(active.shape[1:]))
                start = owner_of(active.low) << ADDRESS_BITS
                addresses = start + active.elements().reshape(-1) * access.dtype.itemsize
                program.touched.append((lanes[rows == row], addresses[rows == row]))

    def after_access(self, access: MemoryAccess) -> None:
        programs, buffer = access.frame.programs, owner_of(access.active.low) - 1
        is_atomic = access.use is Use.ATOMIC
        self.log.append(
            Write(buffer, access.dtype.itemsize, is_atomic, access.active, programs, self._written[programs])
        )
        self._written[programs] += 1
        for _, program in self._recorded(access.frame):
            program.writes += 1

    def stop(self, line: int | None) -> None:
        for program in self._programs.values():
            program.stop(line, self._clock + 1)

    def _recorded(self, frame: Frame) -> list[tuple[int, _Program]]:
        """Those of the frame's programs that get a tape, with their rows."""
        if self._rows[0] is not frame.programs:
            (rows,) = np.isin(frame.programs, list(self._programs)).nonzero()
            self._rows = frame.programs, [(row, self._programs[int(frame.programs[row])]) for row in rows.tolist()]
        return self._rows[1]


def _of_row(value: Value, row: int) -> Value:
    """A copy, so that the other programs' rows can be freed."""
    if isinstance(value, Pointers):
        irregular = None if value.irregular is None else _of_row(value.irregular, row)
        return Pointers(_of_row(value.base, row), value.shape, value.strides, irregular)
    return value if len(value) == 1 else value[row : row + 1].copy()
