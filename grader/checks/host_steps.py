"""The steps that a launcher takes with torch: fills, copies and sums."""

import math
from typing import Any

import numpy as np

from triton_mutate.base import limits
from triton_mutate.base.views import ITEM_SIZES, View
from triton_mutate.capture.trace import Copy, Data, Fill, Sum, views
from triton_mutate.grader.checks.lazy_memory import can_locate
from triton_mutate.grader.verdict import Failure, Reason, Undecided
from triton_mutate.ir.dtypes import bits, convert, widen
from triton_mutate.simulator.memory import Allocation, zeros
from triton_mutate.simulator.views import array_of, flags_of


def run_host_step(step: Fill | Data | Copy | Sum, memory: list[Allocation]) -> None:
    if isinstance(step, Fill) and not step.value and _covers_a_huge_buffer(step.target, memory[step.target.buffer]):
        cleared = memory[step.target.buffer]  # such as a workspace that an earlier, larger call has grown
        cleared.data, cleared.written = zeros(cleared.data.size, np.uint8, sparse=True), None
        return
    for view in views(step):
        allocation = memory[view.buffer]
        if view.numel > limits.SIMULATED_ELEMENTS:
            raise Undecided(f"the launcher fills or copies more than {limits.SIMULATED_ELEMENTS:,} elements at once")
        allocation.refine(min(allocation.unit, ITEM_SIZES[view.dtype]))
        if allocation.inside is not None and not flags_of(allocation, allocation.inside, view).all():
            raise Failure(
                Reason.OUT_OF_BOUNDS, f"the launcher uses a view that leaves the elements of {allocation.name}"
            )
    target, dtype = memory[step.target.buffer], np.dtype(step.target.dtype)
    written: Any = True
    with np.errstate(all="ignore"):
        if isinstance(step, Fill):
            values = np.array(step.value).astype(dtype)
        elif isinstance(step, Data):
            values = np.frombuffer(step.content, dtype).reshape(step.target.shape)
        else:
            source = memory[step.source.buffer]
            values = array_of(source, step.source)
            if source.written is not None:  # a copy of unwritten memory is unwritten too
                written = flags_of(source, source.written, step.source).all(-1, keepdims=True)
            if isinstance(step, Sum):
                if not np.all(written):
                    raise Failure(
                        Reason.UNINITIALIZED, f"the launcher sums unwritten elements of {source.name}", step.line
                    )
                axes = tuple(axis for axis, size in enumerate(step.target.shape) if size == 1)
                values, written = widen(values).sum(axes, keepdims=True), True
            values = convert(np.asarray(values), dtype)
    destination = array_of(target, step.target)
    if target.read_only and (bits(destination) != bits(values)).any():
        raise Failure(Reason.INPUT_MODIFIED, f"the launcher overwrites {target.name}, which is an input")
    destination[...] = values
    if target.written is None and not np.all(written):
        target.written = ~target.new_flags(bool)
    if target.written is not None:
        flags_of(target, target.written, step.target)[...] = written
        target.settle()


def _covers_a_huge_buffer(view: View, allocation: Allocation) -> bool:
    is_whole = can_locate(view) and math.prod(view.distinct_shape) * ITEM_SIZES[view.dtype] == allocation.data.size
    return is_whole and allocation.sparse and not allocation.read_only
