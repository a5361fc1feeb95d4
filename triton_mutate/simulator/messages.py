"""Puts the simulator's findings into words."""

from functools import singledispatch

from triton_mutate.ir.memory_effects import Use
from triton_mutate.simulator import faults
from triton_mutate.simulator.faults import Finding, Lane, Region

_VERBS = {Use.READ: "reads", Use.WRITE: "writes", Use.ATOMIC: "updates"}
_RACING_VERBS = _VERBS | {Use.ATOMIC: "atomically updates"}


@singledispatch
def describe(finding: Finding) -> str:
    """One sentence, with no line. A new kind of finding adds its own with `@describe.register`."""
    match finding:
        case faults.OutsideAllocation(region=region):
            return f"{_access(finding)}, which {_extent(region)}"
        case faults.OutsideView(region=region):
            return f"{_access(finding)}, which lies in its storage but is none of its elements: it {_extent(region)}"
        case faults.UnwrittenElement():
            return f"{_access(finding)}, which nothing has written yet"
        case faults.InputChanged():
            return f"{_access(finding)}, which is an input"
        case faults.WildPointer(lane, use):
            return f"{describe_lane(lane)} {_VERBS[use]} through a pointer that leads to no tensor"
        case faults.PointerOverflow():
            return "a pointer overflows 64 bits"
        case faults.MisalignedPointer(region, item_size):
            return f"a pointer into {region.name} is not aligned to its {item_size} bytes"
        case faults.GatherOutside(index, size):
            return f"`tl.gather` takes index {index} of {size}"
        case faults.FalseHint(function, amount, value):
            found = "an address" if value is None else f"the value {value}"
            return f"{found} breaks the promise `tl.{function}(..., {amount})`"
        case faults.FalseAssumption():
            return "the condition of `tl.assume` is false"
        case faults.FailedAssertion(lane, message):
            return f"{describe_lane(lane)} fails a device assertion: {message}"
        case faults.MisalignedDescriptor():
            return "a tensor descriptor needs a base and strides that are multiples of 16 bytes, and a last stride of 1"
        case faults.MisalignedDescriptorOffset():
            return "a descriptor's last offset must be a multiple of 16 bytes"
        case faults.EndlessFor(None):
            return "a `for` loop never ends: its step is not positive"
        case faults.EndlessFor(trips):
            return f"a `for` loop would run {trips:,} times, far more than this input needs"
        case faults.EndlessWhile(lane, trips):
            return f"a `while` loop does not end: {describe_lane(lane)} has been round it {trips:,} times"
    raise TypeError(f"{finding!r} has no message")


@describe.register
def _race(race: faults.Race) -> str:
    first, second = race.first, race.second
    does = f"{_RACING_VERBS[second.use]} offset {race.offset} of {race.region.name}"
    did = _RACING_VERBS[first.use] + (f" on line {first.line}" if first.line else "")
    if first.lane.program == second.lane.program:
        return (
            f"in {_program(first.lane)}, lane {second.lane.index[0]} {does}, which lane {first.lane.index[0]} {did}, "
            "with no barrier between. Other warps may hold those lanes"
        )
    advice = ". An atomic orders them only if it is not relaxed, and a barrier comes before a release"
    return (
        f"{_program(second.lane)} {does}, which {_program(first.lane)} {did}. "
        f"Programs run in any order, so the result depends on luck{advice * race.synchronizes}"
    )


def describe_lane(lane: Lane) -> str:
    """As the subject of a sentence."""
    if not lane.index:
        return _program(lane)
    return f"{_program(lane)}, lane {list(lane.index) if len(lane.index) > 1 else lane.index[0]},"


def _program(lane: Lane) -> str:
    return f"program {lane.program if len(lane.program) > 1 else lane.program[0]}"


def _access(finding: faults.BadElement) -> str:
    return f"{describe_lane(finding.lane)} {_VERBS[finding.use]} offset {finding.offset} of {finding.region.name}"


def _extent(region: Region) -> str:
    if view := region.view:
        return f"has shape {view.shape} and strides {view.strides}" + f" from offset {view.offset}" * bool(view.offset)
    return f"has {region.nbytes // region.item_size} elements" if region.item_size else f"has {region.nbytes} bytes"
