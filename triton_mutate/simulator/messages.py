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
        case faults.DescriptorOutsideView(region=region):
            return (
                f"{_access(finding)}, which is none of its elements: it {_extent(region)}. "
                "A store through a descriptor goes on to the next multiple of 16 bytes in each row"
            )
        case faults.OutsideView(region=region):
            return f"{_access(finding)}, which lies in its storage but is none of its elements: it {_extent(region)}"
        case faults.UnwrittenElement():
            return f"{_access(finding)}, which nothing has written yet"
        case faults.StillBeingWritten():
            return f"{_access(finding)}, which the launch before may still be writing: `gdc_wait()` must come first"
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
        case faults.NegativeDescriptorOffset():
            return "a store through a descriptor cannot have a negative offset"
        case faults.NotCommutative(result, swapped):
            return (
                f"`tl.reduce` gives {result:.6g}, or {swapped:.6g} with its function's operands swapped. "
                "A GPU combines lanes in any order; `tl.associative_scan` keeps it"
            )
        case faults.Deadlock(lane, waiting, 0):
            others = "every program that has not ended waits too" if waiting > 1 else "every other program has ended"
            return f"{_program(lane)} waits for a change to memory that never comes: {others}"
        case faults.Deadlock(lane, waiting, unstarted):
            return (
                f"{_program(lane)} waits for ever: all {waiting:,} programs that are sure to fit on the GPU at once "
                f"are waiting, and the other {unstarted:,} cannot start until one ends"
            )
        case faults.PlainWait(lane):
            return (
                f"{_program(lane)} goes round a `while` loop that changes nothing. "
                "To wait for another program, it must read with an atomic or with `volatile=True`"
            )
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
        later, earlier = ("every warp" if side.every_warp else f"lane {side.lane.index[0]}" for side in (second, first))
        advice = (
            "Warps do not run in step" if first.every_warp or second.every_warp else "Other warps may hold those lanes"
        )
        return f"in {_program(first.lane)}, {later} {does}, which {earlier} {did}, with no barrier between. {advice}"
    advice = (
        ". An atomic orders them only if it is not relaxed, its scope is not `cta`, "
        "and a barrier comes before a release"
    )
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
