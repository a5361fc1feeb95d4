"""Turns the marks that a program reaches into steps, and keeps its variables by their names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from triton_mutate.debugger.tape import Access, Node, Step, Tape, Variable
from triton_mutate.ir.marks import Event, Mark
from triton_mutate.ir.module import Operation

_PASSING = ("(condition)", "(result)")  # these belong to one step, and to no scope


@dataclass
class _Call:
    """One call of one function."""

    caller: Step | None = None
    scope: dict[str, Variable] = field(default_factory=dict)
    latest: dict[int, Step] = field(default_factory=dict)  # by the statement's number
    steered_by: dict[str, Step] = field(default_factory=dict)  # the loop or `if` that last could have assigned a name
    returns: list[Step] = field(default_factory=list)  # of what the statement under way has called


class Statements:
    def __init__(self, tape: Tape) -> None:
        self.accesses: list[Access] = []  # of the statement under way
        self._tape = tape
        self._calls = [_Call()]
        self._breaks = False

    def reach(self, mark: Mark, op: Operation, operands: Sequence[Node], clock: int) -> None:
        if mark.event in (Event.BREAKPOINT, Event.PRINT):
            self._breaks = mark.event is Event.BREAKPOINT
            return
        if mark.event is Event.ENTER:
            self._calls.append(_Call(self._tape.steps[-1] if self._tape.steps else None))
        if mark.event is not Event.LEAVE:
            step = self._step(mark, clock)
            self._assign(step, _variables_of(mark, op, operands, step))
        if mark.event in (Event.RETURN, Event.LEAVE) and len(self._calls) > 1:
            self._calls.pop()
            self._calls[-1].returns += self._tape.steps[-1:] * (mark.event is Event.RETURN)

    def interrupt(self, mark: Mark, clock: int) -> None:
        self._step(mark, clock).is_finished = False

    def _step(self, mark: Mark, clock: int) -> Step:
        call, steps = self._calls[-1], self._tape.steps
        control = call.latest.get(mark.parent or -1) or call.caller
        trips = control.trips if control else ()
        if mark.event is Event.TRIP:
            before = call.latest.get(mark.number)
            trips += (before.trips[-1] + 1 if before and before.mark.event is Event.TRIP else 0,)
        step = Step(self._tape, len(steps), clock, mark, trips, scope=call.scope, is_breakpoint=self._breaks)
        self._breaks = False
        step.read = [
            variable for name in mark.reads for key, variable in call.scope.items() if key.partition("[")[0] == name
        ]
        steering = (call.steered_by.get(name) for name in mark.reads)
        step.causes = list(dict.fromkeys(filter(None, [control, *steering, *call.returns])))
        step.accesses, self.accesses = self.accesses, []
        for access in step.accesses:
            access.node.step = step
        if mark.event is not Event.CALL:
            call.latest[mark.number], call.returns = step, []
        steps.append(step)
        return step

    def _assign(self, step: Step, variables: list[Variable]) -> None:
        call = self._calls[-1]
        step.assigned = variables
        if named := {variable.name: variable for variable in variables if not variable.name.startswith(_PASSING)}:
            step.scope = call.scope = call.scope | named
        call.steered_by |= dict.fromkeys(step.mark.steers, step)
        for name in named.keys() - step.mark.steers:
            call.steered_by.pop(name, None)


def _variables_of(mark: Mark, op: Operation, operands: Sequence[Node], step: Step) -> list[Variable]:
    given = zip(operands, op.types, op.attributes.get("isSigned", ()), strict=False)

    def variable(name: str, constant: str | None) -> Variable:
        if constant is not None:
            return Variable(name, step, None, constant=constant)
        node, kind, is_signed = next(given)
        return Variable(name, step, node, kind, not is_signed)

    return [variable(name, constant) for name, constant in mark.variables]
