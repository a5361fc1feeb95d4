"""Program ids, ranges, and the ops that move lanes about."""

import math
from collections.abc import Callable

import numpy as np

from triton_mutate.ir.module import Operation
from triton_mutate.simulator.choices import shuffled
from triton_mutate.simulator.faults import GatherOutside, KernelFault
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.values import Pointers, Value, full


@implements("tt.get_program_id")
def _program_id(op: Operation) -> Run:
    axis = "xyz".index(op.keywords[0])

    def run(frame: Frame) -> np.ndarray:
        grid = frame.launch.grid
        return (frame.programs // math.prod(grid[:axis]) % grid[axis]).astype(np.int32)

    return run


@implements("tt.get_num_programs")
def _num_programs(op: Operation) -> Run:
    axis = "xyz".index(op.keywords[0])
    return lambda frame: np.array([frame.launch.grid[axis]], np.int32)


@implements("tt.make_range")
def _range(op: Operation) -> Run:
    numbers = np.arange(op.attributes["start"], op.attributes["end"], dtype=np.int32)[None]
    return lambda frame: numbers


@implements("tt.splat")
def _splat(op: Operation) -> Run:
    shape = op.types[-1].shape
    if op.types[-1].pointer:
        return lambda frame, x: Pointers(x.base, shape, (0,) * len(shape))
    return lambda frame, x: x.reshape(-1, *(1,) * len(shape))


@implements("tt.broadcast")
def _broadcast(op: Operation) -> Run:
    shape = op.types[-1].shape

    def of_pointers(frame: Frame, x: Pointers) -> Pointers:
        return Pointers(x.base, shape, x.strides, x.irregular)  # an axis of size 1 has a stride of 0

    return of_pointers if op.types[-1].pointer else lambda frame, x: x


@implements("tt.expand_dims")
def _expand_dims(op: Operation) -> Run:
    axis, shape = op.attributes["axis"], op.types[-1].shape
    index = (*(slice(None),) * (axis + 1), None)

    def of_pointers(frame: Frame, x: Pointers) -> Pointers:
        strides = (*x.strides[:axis], 0, *x.strides[axis:])
        return Pointers(x.base, shape, strides, None if x.irregular is None else x.irregular[index])

    return of_pointers if op.types[-1].pointer else lambda frame, x: x[index]


def _rearranging(op: Operation, function: Callable[..., Value], may_reorder: bool = False) -> Run:
    """Run a function of arrays that have all their lanes, on numbers or pointers."""
    source, result = op.types[0], op.types[-1]

    def run(frame: Frame, *operands: Value) -> Value:
        arrays = [tile.addresses() if source.pointer else tile for tile in operands]
        moved = function(*(full(tile, source.shape, max(map(len, arrays))) for tile in arrays))
        if may_reorder and op.results[0] not in frame.launch.kernel.only_reduced:
            order = shuffled(result.numel, frame.launch.options.seed)
            moved = moved.reshape(len(moved), -1).take(order, 1).reshape(moved.shape)
        if not source.pointer:
            return moved
        return (
            [Pointers.at(tile, result.shape) for tile in moved]
            if len(op.results) > 1
            else Pointers.at(moved, result.shape)
        )

    return run


@implements("tt.reshape")
def _reshape(op: Operation) -> Run:
    return _rearranging(op, lambda x: x.reshape(len(x), *op.types[-1].shape), "allow_reorder" in op.keywords)


@implements("ttg.convert_layout")
def _convert_layout(op: Operation) -> Run:
    return lambda frame, x: x


@implements("tt.unsplat")
def _unsplat(op: Operation) -> Run:
    return lambda frame, x: Pointers(x.addresses().reshape(-1)) if isinstance(x, Pointers) else x.reshape(-1)


@implements("tt.trans")
def _transpose(op: Operation) -> Run:
    order = [axis + 1 for axis in op.attributes["order"]]
    return _rearranging(op, lambda x: x.transpose(0, *order))


@implements("tt.join")
def _join(op: Operation) -> Run:
    return _rearranging(op, lambda a, b: np.stack([a, b], -1))


@implements("tt.split")
def _split(op: Operation) -> Run:
    return _rearranging(op, lambda x: (x[..., 0], x[..., 1]))


@implements("tt.cat")
def _concatenate(op: Operation) -> Run:
    return _rearranging(op, lambda a, b: np.concatenate([a, b], 1), may_reorder=True)


@implements("tt.gather")
def _gather(op: Operation) -> Run:
    axis, source, result = op.attributes["axis"], op.types[0].shape, op.types[-1].shape

    def run(frame: Frame, x: np.ndarray, index: np.ndarray) -> np.ndarray:
        if (outside := (index < 0) | (index >= source[axis])).any():
            raise KernelFault(GatherOutside(int(index[outside][0]), source[axis]))
        return np.take_along_axis(full(x, source), full(index, result), axis + 1)

    return run
