"""What a kernel can do wrong, as data. `messages.py` puts it into words."""

import enum
from dataclasses import dataclass
from typing import ClassVar

from triton_mutate.base.errors import LocatedError
from triton_mutate.base.views import View
from triton_mutate.ir.memory_effects import Use


class FaultKind(enum.StrEnum):
    OUT_OF_BOUNDS = "out_of_bounds"
    RACE = "race"
    UNINITIALIZED = "uninitialized"
    INPUT_MODIFIED = "input_modified"
    RUNTIME_ERROR = "runtime_error"
    TIMEOUT = "timeout"
    DEADLOCK = "deadlock"


@dataclass(frozen=True)
class Finding:
    """The facts of one fault."""

    kind: ClassVar[FaultKind] = FaultKind.RUNTIME_ERROR


class KernelFault(LocatedError):
    """Stops a launch."""

    def __init__(self, finding: Finding, line: int | None = None) -> None:
        super().__init__(repr(finding), line)
        self.finding = finding


@dataclass(frozen=True)
class Lane:
    program: tuple[int, ...]  # its id along each axis that the grid has
    index: tuple[int, ...] = ()  # within a tile; empty for a scalar


@dataclass(frozen=True)
class Region:
    """An allocation, without its contents."""

    name: str
    nbytes: int
    item_size: int | None
    view: View | None


@dataclass(frozen=True)
class BadElement(Finding):
    """The base of the faults of one lane at one element."""

    lane: Lane
    use: Use
    region: Region
    offset: int


class OutsideAllocation(BadElement):
    kind = FaultKind.OUT_OF_BOUNDS


class OutsideView(BadElement):
    """It lies in the tensor's storage, between or beside its elements."""

    kind = FaultKind.OUT_OF_BOUNDS


class DescriptorOutsideView(OutsideView):
    """A store through a tensor descriptor, which may reach past the descriptor's own shape."""


class UnwrittenElement(BadElement):
    kind = FaultKind.UNINITIALIZED


class StillBeingWritten(BadElement):
    """By the launch before, which this one has not waited for."""

    kind = FaultKind.RACE


class InputChanged(BadElement):
    kind = FaultKind.INPUT_MODIFIED


@dataclass(frozen=True)
class WildPointer(Finding):
    kind = FaultKind.OUT_OF_BOUNDS
    lane: Lane
    use: Use


class PointerOverflow(Finding):
    kind = FaultKind.OUT_OF_BOUNDS


@dataclass(frozen=True)
class MisalignedPointer(Finding):
    region: Region
    item_size: int


@dataclass(frozen=True)
class GatherOutside(Finding):
    kind = FaultKind.OUT_OF_BOUNDS
    index: int
    size: int


@dataclass(frozen=True)
class RacingAccess:
    lane: Lane  # its index is into the flattened tile
    use: Use
    line: int | None
    every_warp: bool = False  # it loads a scalar, which each warp does for itself


@dataclass(frozen=True)
class Race(Finding):
    kind = FaultKind.RACE
    first: RacingAccess
    second: RacingAccess
    region: Region
    offset: int
    synchronizes: bool  # the kernel tries to order its programs with atomics


@dataclass(frozen=True)
class FalseHint(Finding):
    function: str  # such as "multiple_of"
    amount: int
    value: int | None  # None for an address


class FalseAssumption(Finding):
    pass


@dataclass(frozen=True)
class FailedAssertion(Finding):
    lane: Lane
    message: str


@dataclass(frozen=True)
class NotCommutative(Finding):
    result: float
    swapped: float


class NegativeDescriptorOffset(Finding):
    pass


class MisalignedDescriptor(Finding):
    pass


class MisalignedDescriptorOffset(Finding):
    pass


@dataclass(frozen=True)
class Deadlock(Finding):
    kind = FaultKind.DEADLOCK
    lane: Lane
    waiting: int  # how many programs do
    unstarted: int  # how many cannot start until one of those ends


@dataclass(frozen=True)
class PlainWait(Finding):
    """A loop waits for memory to change, through loads that are neither atomic nor volatile."""

    kind = FaultKind.DEADLOCK
    lane: Lane


@dataclass(frozen=True)
class EndlessFor(Finding):
    kind = FaultKind.TIMEOUT
    trips: int | None  # None if its step is not positive


@dataclass(frozen=True)
class EndlessWhile(Finding):
    kind = FaultKind.TIMEOUT
    lane: Lane
    trips: int
