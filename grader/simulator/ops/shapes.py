"""Program ids, ranges, and the ops that move lanes about."""

import math
import re
from collections.abc import Callable

import numpy as np

from triton_mutate.grader.simulator.frame import Frame, Run, implements
from triton_mutate.grader.simulator.ir import Op
from triton_mutate.grader.simulator.values import Pointers, Value, full
from triton_mutate.grader.verdict import Failure, Reason


@implements("tt.get_program_id")
def _program_id(op: Op) -> Run:
    axis = "xyz".index(op.words[0])

    def run(frame: Frame) -> np.ndarray:
        grid = frame.launch.grid
        return (frame.programs // math.prod(grid[:axis]) % grid[axis]).astype(np.int32)

    return run


@implements("tt.get_num_programs")
def _num_programs(op: Op) -> Run:
    axis = "xyz".index(op.words[0])
    return lambda frame: np.array([frame.launch.grid[axis]], np.int32)


@implements("tt.make_range")
def _range(op: Op) -> Run:
    numbers = np.arange(int(op.attribute("start")), int(op.attribute("end")), dtype=np.int32)[None]
    return lambda frame: numbers


@implements("tt.splat")
def _splat(op: Op) -> Run:
    shape = op.types[-1].shape
    if op.types[-1].pointer:
        return lambda frame, x: Pointers(x.base, shape, (0,) * len(shape))
    return lambda frame, x: x.reshape(-1, *(1,) * len(shape))


@implements("tt.broadcast")
def _broadcast(op: Op) -> Run:
    shape = op.types[-1].shape

    def of_pointers(frame: Frame, x: Pointers) -> Pointers:
        return Pointers(x.base, shape, x.strides, x.irregular)  # an axis of size 1 has a stride of 0

    return of_pointers if op.types[-1].pointer else lambda frame, x: x


@implements("tt.expand_dims")
def _expand_dims(op: Op) -> Run:
    axis, shape = int(op.attribute("axis")), op.types[-1].shape
    index = (*(slice(None),) * (axis + 1), None)

    def of_pointers(frame: Frame, x: Pointers) -> Pointers:
        strides = (*x.strides[:axis], 0, *x.strides[axis:])
        return Pointers(x.base, shape, strides, None if x.irregular is None else x.irregular[index])

    return of_pointers if op.types[-1].pointer else lambda frame, x: x[index]


def _rearranging(op: Op, function: Callable[..., Value]) -> Run:
    """Run a function of arrays that have all their lanes, on numbers or pointers."""
    source, result = op.types[0], op.types[-1]

    def run(frame: Frame, *operands: Value) -> Value:
        arrays = [each.addresses() if source.pointer else each for each in operands]
        moved = function(*(full(each, source.shape, max(map(len, arrays))) for each in arrays))
        if not source.pointer:
            return moved
        return (
            [Pointers.at(each, result.shape) for each in moved]
            if len(op.results) > 1
            else Pointers.at(moved, result.shape)
        )

    return run


@implements("tt.reshape")
def _reshape(op: Op) -> Run:
    return _rearranging(op, lambda x: x.reshape(len(x), *op.types[-1].shape))


@implements("ttg.convert_layout")
def _convert_layout(op: Op) -> Run:
    return lambda frame, x: x


@implements("tt.unsplat")
def _unsplat(op: Op) -> Run:
    return lambda frame, x: Pointers(x.addresses().reshape(-1)) if isinstance(x, Pointers) else x.reshape(-1)


@implements("tt.trans")
def _transpose(op: Op) -> Run:
    order = [int(axis) + 1 for axis in re.findall(r"\d+", op.text.partition("array<i32:")[2].partition(">")[0])]
    return _rearranging(op, lambda x: x.transpose(0, *order))


@implements("tt.join")
def _join(op: Op) -> Run:
    return _rearranging(op, lambda a, b: np.stack([a, b], -1))


@implements("tt.split")
def _split(op: Op) -> Run:
    return _rearranging(op, lambda x: (x[..., 0], x[..., 1]))


@implements("tt.cat")
def _concatenate(op: Op) -> Run:
    return _rearranging(op, lambda a, b: np.concatenate([a, b], 1))


@implements("tt.gather")
def _gather(op: Op) -> Run:
    axis, source, result = int(op.attribute("axis")), op.types[0].shape, op.types[-1].shape

    def run(frame: Frame, x: np.ndarray, index: np.ndarray) -> np.ndarray:
        if (outside := (index < 0) | (index >= source[axis])).any():
            raise Failure(Reason.OUT_OF_BOUNDS, f"`tl.gather` takes index {index[outside][0]} of {source[axis]}")
        return np.take_along_axis(full(x, source), full(index, result), axis + 1)

    return run
