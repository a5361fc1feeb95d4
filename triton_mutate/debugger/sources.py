"""Which lanes of an op's operands make given lanes of its result.

A box is an array of shape (3, axes, n): for each of n questions, one lane to follow, and the first and the last of all
the lanes that count. Where many lanes make one, as in a sum, the lane to follow is the one that says most.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from triton_mutate.base.views import Shape
from triton_mutate.debugger.padding import padding_of
from triton_mutate.debugger.tape import Node
from triton_mutate.debugger.tensors import coordinates, flattened
from triton_mutate.ir.dtypes import widen
from triton_mutate.simulator.choices import shuffled

Box = np.ndarray
FOLLOWED, FIRST, LAST = range(3)


class Source(NamedTuple):
    node: Node
    box: Box
    distance: np.ndarray | int = 0  # 1 if the lane is one of many, or was not chosen


def box_at(lanes: np.ndarray, shape: Shape) -> Box:
    return np.repeat(coordinates(lanes, shape)[None], 3, 0)


def whole(shape: Shape, followed: np.ndarray) -> Box:
    box = box_at(followed, shape)
    box[FIRST], box[LAST] = 0, np.array(shape, np.int64).reshape(-1, 1) - 1
    return box


def numbers_at(node: Node, index: np.ndarray) -> np.ndarray:
    """The values of some lanes, whose indices have a row for each axis."""
    return np.broadcast_to(widen(np.atleast_1d(node.array[tuple(index)])), index.shape[1:])


def sources(node: Node, box: Box) -> Iterator[Source]:
    """The memory that an access reads is no concern of this."""
    if not node.op or not node.inputs:
        return
    first, axis = node.inputs[0], node.op.attributes.get("axis", 0)
    match node.name:
        case "tt.broadcast":
            yield Source(first, box * (np.array(first.shape) > 1)[:, None])
        case "tt.expand_dims":
            yield Source(first, np.delete(box, axis, 1))
        case "tt.trans":
            yield Source(first, box[:, np.argsort(node.op.attributes["order"])])
        case "tt.split":
            yield Source(first, np.insert(box, box.shape[1], node.result, 1))
        case "tt.join":
            for number, half in enumerate(node.inputs):
                yield Source(half, box[:, :-1], box[FOLLOWED, -1] != number)
        case "tt.reshape" | "tt.cat":
            yield from _rearranged(node, box)
        case "tt.gather":
            gathered = _along(np.delete(box, axis, 1), axis, numbers_at(node.inputs[1], box[FOLLOWED]), first.shape)
            yield from (Source(first, gathered), Source(node.inputs[1], box))
        case "tt.reduce":
            followed = np.broadcast_to(_most_telling(node, axis)[tuple(box[FOLLOWED])], box.shape[2:])
            yield from (Source(part, _along(box, axis, followed, first.shape), 1) for part in node.inputs)
        case "tt.scan":
            yield from _scanned(node, box, axis)
        case "tt.dot":
            yield from _multiplied(node, box)
        case "arith.select":
            condition = box if first.shape else box[:, :0]
            holds = numbers_at(first, condition[FOLLOWED])
            yield from (
                Source(first, condition),
                Source(node.inputs[1], box, ~holds),
                Source(node.inputs[2], box, holds),
            )
        case _:
            for source in node.inputs:
                if source.shape == node.shape and node.name != "tt.histogram":
                    yield Source(source, box)
                else:
                    yield Source(source, whole(source.shape, np.zeros(box.shape[2], int)), int(bool(source.shape)))


def _along(box: Box, axis: int, followed: np.ndarray, shape: Shape) -> Box:
    """With one more axis, all of which counts."""
    ends = np.stack([followed, np.zeros_like(followed), np.full_like(followed, shape[axis] - 1)])
    return np.insert(box, [axis], ends[:, None], 1)


def _rearranged(node: Node, box: Box) -> Iterator[Source]:
    lanes = flattened(box[FOLLOWED], node.shape)
    in_order = np.concatenate([part.array.reshape(-1) for part in node.inputs])
    if in_order.tobytes() != node.array.tobytes():  # the op was free to choose an order
        lanes = shuffled(len(in_order), node.tape.launch.options.seed)[lanes]
    is_wide = (box[FIRST] != box[LAST]).any(0)
    parts, lanes = np.divmod(lanes, len(in_order) // len(node.inputs))
    for number, part in enumerate(node.inputs):
        yield Source(part, np.where(is_wide, whole(part.shape, lanes), box_at(lanes, part.shape)), parts != number)


def _weights(values: np.ndarray, result: np.ndarray) -> np.ndarray:
    """How much each term says: its size. What is not finite says most if the result is not either, and else least."""
    values = np.abs(values.astype(np.float64))
    unusual = np.where(np.isnan(values), np.inf, np.finfo(np.float64).max)
    return np.where(np.isfinite(values), values, np.where(np.isfinite(result), -1, unusual))


def is_leak(node: Node, box: Box, source: Source) -> np.ndarray:
    """Whether the lane that is followed into a reduction is padding, and yet changes a result that is not."""
    padding, own = padding_of(source.node), padding_of(node)
    if padding is None:
        return np.zeros(box.shape[2], bool)
    value, result = numbers_at(source.node, source.box[FOLLOWED]), numbers_at(node, box[FOLLOWED])
    counts = value != 0 if _is_sum(node) else (value == result) & np.isfinite(value)
    return counts & padding[tuple(source.box[FOLLOWED])] & (own is None or ~own[tuple(box[FOLLOWED])])


def _is_sum(node: Node) -> bool:
    assert node.op
    return any(op.name in ("arith.addf", "arith.addi") for op in node.op.regions[0][0].ops)


def _most_telling(node: Node, axis: int) -> np.ndarray:
    """For each result of a reduction: the lane that won it, else padding that counted, else the largest."""
    values = widen(node.inputs[node.result].array)
    result = np.expand_dims(widen(np.atleast_1d(node.array)).reshape(node.shape), axis).astype(np.float64)
    weights = _weights(values, result)
    if not _is_sum(node):
        padding = padding_of(node.inputs[node.result])
        weights = np.where(values == result, np.inf if padding is None else np.where(padding, 1e308, np.inf), weights)
        weights = np.where(np.isfinite(result) | np.isnan(result) | (values == result), weights, -1)
    elif (padding := padding_of(node.inputs[node.result])) is not None:
        weights = np.where(padding & (values != 0) & np.isfinite(result), np.inf, weights)
    return np.asarray(weights.argmax(axis))


def _scanned(node: Node, box: Box, axis: int) -> Iterator[Source]:
    assert node.op
    box, is_reversed = box.copy(), node.op.attributes.get("reverse", False)
    box[LAST if is_reversed else FIRST, axis] = (node.shape[axis] - 1) * is_reversed
    unusual = ~np.isfinite(widen(node.array).astype(np.float64))
    start = node.shape[axis] - 1 - np.flip(unusual, axis).argmax(axis) if is_reversed else unusual.argmax(axis)
    others = tuple(np.delete(box[FOLLOWED], axis, 0))
    box[FOLLOWED, axis] = np.where(unusual[tuple(box[FOLLOWED])], start[others], box[FOLLOWED, axis])
    return (Source(part, box) for part in node.inputs)


def _multiplied(node: Node, box: Box) -> Iterator[Source]:
    left, right, total = node.inputs
    *batch, rows, columns = box[FOLLOWED]
    terms = widen(left.array)[(*batch, rows)].astype(np.float32) * widen(right.array).mT[(*batch, columns)]
    depth = _weights(terms, numbers_at(node, box[FOLLOWED])[:, None]).argmax(1)
    rank = len(node.shape)
    yield Source(left, _along(np.delete(box, -1, 1), rank - 1, depth, left.shape), 1)
    yield Source(right, _along(np.delete(box, -2, 1), rank - 2, depth, right.shape), 1)
    yield Source(total, box)
