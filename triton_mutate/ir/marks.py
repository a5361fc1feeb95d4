"""Marks: what ties a kernel's IR to the statements and the names of its source.

A mark is a `tt.print` whose text describes a statement and whose operands are that statement's variables. The compiler
never drops or moves a print, so the variables outlive its folding.
"""

import enum
import functools
from typing import TYPE_CHECKING, Annotated

import msgspec

if TYPE_CHECKING:  # `grade` imports this file before NumPy
    from triton_mutate.ir.module import Operation

_PREFIX = "triton-mutate mark "
LONGEST_NAME = 200
Name = Annotated[str, msgspec.Meta(max_length=LONGEST_NAME)]
Line = Annotated[int, msgspec.Meta(ge=0, le=2**24)]


class Event(enum.StrEnum):
    ENTER = "enter"  # a function has its arguments
    STATEMENT = "statement"  # one has run
    CALL = "call"  # a statement is about to call one of the user's functions
    TRIP = "trip"  # a loop's head has run, and its body may follow
    LOOP_END = "loop end"
    CONDITION = "condition"  # the test of an `if` has been worked out
    RETURN = "return"
    LEAVE = "leave"  # a function has ended with no `return`
    BREAKPOINT = "breakpoint"
    PRINT = "print"  # one with no label


NOT_ON_A_GPU = {
    Event.BREAKPOINT: "a GPU cannot compile `breakpoint()`: take it out when you have done with it",
    Event.PRINT: 'a GPU cannot compile a `print` with no label: take it out, or write `print("x", x)`',
}


class Marking(enum.IntEnum):
    NONE = 0  # what a GPU cannot compile is an error
    REQUESTED = 1  # `breakpoint()` and `print(x)` become marks
    STATEMENTS = 2  # and every statement gets one


class Mark(msgspec.Struct, frozen=True, array_like=True):
    event: Event
    file: Annotated[str, msgspec.Meta(max_length=4096)]
    function: Name
    line: Line
    last_line: Line
    variables: tuple[tuple[Name, Name | None], ...] = ()  # each with a constant's text, or None for the next operand
    reads: tuple[Name, ...] = ()  # the names that the statement uses
    number: int = 0  # of the statement within its function
    parent: int | None = None  # the number of the loop or the `if` that decides whether it runs
    steers: tuple[Name, ...] = ()  # the names that the body of a loop or an `if` assigns

    @property
    def text(self) -> str:
        return _PREFIX + msgspec.json.encode(self).decode()


def is_mark(op: "Operation") -> bool:
    return op.name == "tt.print" and op.strings[0].startswith(_PREFIX)


def mark_of(op: "Operation") -> Mark | None:
    """None for any other op, and for a print that only looks like a mark."""
    mark = _decode(op.strings[0]) if is_mark(op) else None
    return mark if mark and sum(text is None for _, text in mark.variables) == len(op.operands) else None


@functools.lru_cache(maxsize=4096)
def _decode(text: str) -> Mark | None:
    try:
        return msgspec.json.decode(text.removeprefix(_PREFIX), type=Mark)
    except msgspec.DecodeError:
        return None
