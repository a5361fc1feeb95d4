"""Finds what last wrote some bytes of a tensor: a program's store, a step of the host's, or nothing."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from triton_mutate.base.views import ITEM_SIZES
from triton_mutate.debugger.launches import HostStep, Launch, Run
from triton_mutate.debugger.recorder import Write
from triton_mutate.debugger.tape import Access
from triton_mutate.debugger.tensors import Tensor
from triton_mutate.simulator.memory import ADDRESS_BITS
from triton_mutate.simulator.views import locate

_MOST_ATOMICS = 8  # of all that added to one element, the last so many are followed


@dataclass(frozen=True)
class Written:
    """Some of the bytes that were asked for, by their positions in the request."""

    which: np.ndarray
    launch: Launch
    program: int
    number: int  # among that program's writes
    lanes: np.ndarray

    @property
    def access(self) -> Access | None:
        """None if the program's tape was cut before it."""
        writes = self.launch.tape(self.program).writes
        return writes[self.number] if self.number < len(writes) else None


@dataclass(frozen=True)
class SetByHost:
    which: np.ndarray
    step: HostStep
    index: np.ndarray  # into its target, with a row for each axis


def writers(
    run: Run, tensor: Tensor, bytes: np.ndarray, reader: Access | HostStep | None = None
) -> Iterator[Written | SetByHost]:
    """The latest first, as `reader` found memory or as it is at the end. An atomic does not hide earlier writes."""
    left, atomics = np.ones(len(bytes), bool), np.zeros(len(bytes), int)
    reading = reader.node.tape.launch if isinstance(reader, Access) else reader
    later: np.ndarray | None = None
    for step, buffer in run.uses_of(tensor, reading.number + 1 if reading else None):
        left &= (bytes >= 0) & (bytes < step.before[buffer].size)
        if later is not None and later is not step.after[buffer]:  # torch may have changed it between two launches
            span = bytes[left, None] + np.arange(tensor.item_size)
            left[left] = (later.take(span, mode="clip") == step.after[buffer].take(span, mode="clip")).all(1)
        later = step.before[buffer]
        if not left.any():
            return
        if buffer not in step.written or step is reader:
            continue
        if isinstance(step, HostStep):
            index, inside = locate(step.target, bytes // ITEM_SIZES[step.target.dtype])
            if (which := (inside & left).nonzero()[0]).size:
                left[which] = False
                yield SetByHost(which, step, index[:, which])
            continue
        end = reader.writes_before if isinstance(reader, Access) and step is reading else None
        for write in reversed(step.outcome.log[:end]):
            for written in _within(write, step, bytes, left) if write.buffer == buffer else ():
                if (kept := left[written.which]).any():
                    which = written.which[kept]
                    atomics[which] += 1
                    left[which] = write.is_atomic & (atomics[which] < _MOST_ATOMICS)
                    yield Written(which, step, written.program, written.number, written.lanes[kept])


def _within(write: Write, launch: Launch, bytes: np.ndarray, left: np.ndarray) -> Iterator[Written]:
    """By program, the last first: of two lanes with one address, the simulator keeps the later."""
    start = (write.buffer + 1) << ADDRESS_BITS
    near = left & (bytes >= write.lanes.low - start) & (bytes < write.lanes.high - start + write.item_size)
    if not near.any():
        return
    (asked,) = near.nonzero()
    wanted, elements = bytes[asked] // write.item_size, write.lanes.elements().reshape(-1)
    (hits,) = np.isin(elements, wanted).nonzero()
    rows, lanes = np.divmod(write.lanes.positions().reshape(-1)[hits], np.prod(write.lanes.shape[1:], dtype=int))
    for row in np.unique(rows)[::-1].tolist():
        if not left[asked].any():
            return
        own = (rows == row).nonzero()[0][::-1]
        distinct, first = np.unique(elements[hits[own]], return_index=True)
        position = distinct.searchsorted(wanted).clip(max=len(distinct) - 1)
        found = distinct[position] == wanted
        program, number = int(write.programs[row]), int(write.numbers[row])
        yield Written(asked[found], launch, program, number, lanes[own[first[position[found]]]])
