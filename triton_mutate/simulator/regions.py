"""Runs the regions of scalars that reductions, scans and maps hold."""

from collections.abc import Sequence

import numpy as np

from triton_mutate.ir.module import Operation
from triton_mutate.simulator.blocks import finish, run_block
from triton_mutate.simulator.choices import shuffled
from triton_mutate.simulator.frame import Frame
from triton_mutate.simulator.values import full, lanes


def apply_region(op: Operation, frame: Frame, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Run the region on arrays of one shape. Each lane counts as a program, so the region may branch."""
    shape, count = operands[0].shape, operands[0].size
    rows = lanes(len(operands[0])).repeat(count // len(operands[0]))
    results = finish(
        run_block(op.regions[0][0], frame.narrowed(rows, op.captured), [part.reshape(-1) for part in operands])
    )
    return [full(result, (), count).reshape(shape) for result in results]


def along_last_axis(op: Operation, frame: Frame, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    axis = op.attributes["axis"] + 1
    return [np.moveaxis(full(part, op.types[0].shape, len(frame.programs)), axis, -1) for part in operands]


def reduce(op: Operation, frame: Frame, operands: Sequence[np.ndarray], swapped: bool = False) -> list[np.ndarray]:
    """Combine lanes in pairs, in no order that a kernel could rely on. `swapped` turns each pair round."""
    parts = along_last_axis(op, frame, operands)
    order = shuffled(parts[0].shape[-1], frame.launch.options.seed)
    parts = [part.take(order, -1) for part in parts]
    while half := parts[0].shape[-1] // 2:
        starts = (half, 0) if swapped else (0, half)
        parts = apply_region(op, frame, [part[..., start : start + half] for start in starts for part in parts])
    return [part[..., 0] for part in parts]
