"""Checks that the steps of a call which uses several streams wait for each other."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from triton_mutate.base.views import ITEM_SIZES, Descriptor, View
from triton_mutate.capture.streams import Stamp
from triton_mutate.capture.trace import Copy, Launch, Step, Sum
from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.text import is_gluon
from triton_mutate.simulator.kernel import load_executable

_WRITES = Use.WRITE | Use.ATOMIC


class StreamRace(BaseException):
    """`except Exception` must not hide it, so it is not one."""

    def __init__(self, message: str, line: int | None) -> None:
        super().__init__(message)
        self.line = line


class Work(NamedTuple):
    step: Step
    stamp: Stamp
    line: int | None


class _Access(NamedTuple):
    work: Work
    view: View
    use: Use


def _accesses(step: Step) -> Iterator[tuple[View, Use]]:
    if isinstance(step, Launch):
        kernel = load_executable(step.kernel.ir)
        for argument, use in zip(step.arguments, kernel.parameter_uses, strict=True):
            if isinstance(argument, View | Descriptor):
                yield (argument if isinstance(argument, View) else argument.base), use | kernel.stray_uses
    else:
        yield step.target, Use.WRITE
        if isinstance(step, Copy | Sum):
            yield step.source, Use.READ


def only_reads(launch: Launch, buffer: int) -> bool:
    """Whether a launch surely leaves a buffer as it is. Assembly and Gluon's own ops may write unseen."""
    if "inline_asm" in launch.kernel.ir or is_gluon(launch.kernel.ir):
        return False
    return not any(view.buffer == buffer and use & _WRITES for view, use in _accesses(launch))


def check_streams(works: Sequence[Work], start: Stamp, end: Stamp, inputs: int, outputs: Sequence[View]) -> bool:
    """Raise a `StreamRace` for steps that surely race. Return whether others may, as far as their arguments tell.

    The caller's stream makes the inputs until `start`, and may use or free the inputs and outputs from `end` on.
    """
    by_buffer: defaultdict[int, list[_Access]] = defaultdict(list)
    for work in sorted(works, key=lambda work: work.stamp.time):
        for view, use in _accesses(work.step) if work.stamp.time > start.time else ():
            if not (use and view.numel):
                continue
            if view.buffer < inputs and not work.stamp.follows(start):
                message = (
                    "this reads an input on a stream that has not waited for the caller's, which may still write it"
                )
                raise StreamRace(message, work.line)
            if not end.follows(work.stamp) and view.buffer in (*range(inputs), *(view.buffer for view in outputs)):
                raise StreamRace("the launcher returns before the caller's stream has waited for this one", work.line)
            by_buffer[view.buffer].append(_Access(work, view, use))
    is_doubtful = False
    for group in by_buffer.values():
        for first, second in itertools.combinations(group, 2) if any(use & _WRITES for *_, use in group) else ():
            if second.work.stamp.follows(first.work.stamp) or not (first.use | second.use) & _WRITES:
                continue
            if _surely_race(first, second, group):
                other = f"line {first.work.line}" if first.work.line else "earlier work"
                message = f"this uses the same memory as {other}, on a stream that has not waited for that"
                raise StreamRace(message, second.work.line)
            is_doubtful = True
    return is_doubtful


def latest_first(works: Sequence[Work], start: Stamp) -> list[Work]:
    """Another order that the GPU may choose: of the steps that need not wait, the last one issued runs next."""
    ordered = [work for work in works if work.stamp.time < start.time]
    queues: defaultdict[int, deque[Work]] = defaultdict(deque)
    for work in sorted(works, key=lambda work: work.stamp.time):
        if work.stamp.time > start.time:
            queues[work.stamp.stream].append(work)
    while heads := [queue[0] for queue in queues.values() if queue]:
        ready = (
            head for head in heads if not any(head.stamp.follows(other.stamp) for other in heads if other is not head)
        )
        ordered.append(queues[max(ready, key=lambda work: work.stamp.time).stamp.stream].popleft())
    return ordered


def _surely_race(first: _Access, second: _Access, group: list[_Access]) -> bool:
    """A kernel may touch only a part of its argument, so two that share a tensor need not share an element."""
    if any(
        not isinstance(a.work.step, Launch) and a.use & _WRITES and _covers(a.view, b.view)
        for a, b in ((first, second), (second, first))
    ):
        return True
    has_own_writer = any(
        isinstance(work.step, Launch)
        and use & _WRITES
        and work is not second.work
        and second.work.stamp.follows(work.stamp)
        for work, _, use in group
    )
    return (
        bool(first.use & _WRITES) and second.use is Use.READ and _covers(second.view, first.view) and not has_own_writer
    )


def _covers(outer: View, inner: View) -> bool:
    size = ITEM_SIZES[outer.dtype]
    is_dense = math.prod(outer.distinct_shape) * size == outer.end - outer.offset * size
    return outer == inner or (
        is_dense and outer.offset * size <= inner.offset * ITEM_SIZES[inner.dtype] and inner.end <= outer.end
    )
