"""Which lanes of a value hold padding: what a masked load gave in place of data, and all that is made of only that."""

from functools import reduce
from weakref import WeakKeyDictionary

import numpy as np

from triton_mutate.debugger.tape import Node, Tape

_known: WeakKeyDictionary[Tape, dict[int, np.ndarray]] = WeakKeyDictionary()
_MOVING = frozenset("tt.reshape tt.join tt.split tt.cat tt.gather tt.histogram tt.scan tt.unsplat".split())


def padding_of(node: Node) -> np.ndarray | None:
    """None if no lane does."""
    if node.tape not in _known:
        found = _known[node.tape] = {}
        for other in node.tape.nodes:
            if (lanes := _padding(other, [found.get(id(source)) for source in other.inputs])) is not None:
                found[id(other)] = lanes
    lanes = _known[node.tape].get(id(node))
    return np.broadcast_to(lanes, node.shape) if lanes is not None and lanes.any() else None


def _padding(node: Node, inputs: list[np.ndarray | None]) -> np.ndarray | None:
    """None for a value that comes from no load. An axis that was broadcast has size 1."""
    assert node.op
    if node.access:
        return ~node.access.active.reshape(node.shape) if node.value is not None else None
    known = [lanes for lanes in inputs if lanes is not None]
    if not known or node.value is None or node.name in _MOVING:
        return None
    match node.name:
        case "tt.splat":
            return known[0].reshape((1,) * len(node.shape))
        case "tt.expand_dims":
            return np.expand_dims(known[0], node.op.attributes["axis"])
        case "tt.trans":
            return known[0].transpose(node.op.attributes["order"])
        case "tt.reduce":
            return np.asarray(known[0].all(node.op.attributes["axis"]))
        case "tt.dot" | "tt.dot_scaled":
            sides = zip(inputs[:2], (-1, -2), strict=True) if node.name == "tt.dot" else ()
            edges = [lanes.all(axis, keepdims=True) for lanes, axis in sides if lanes is not None]
            return np.broadcast_to(reduce(np.logical_or, edges), node.shape) if edges else None
    # Data plus padding is data, as in a running sum. Data times one row's padding is padding.
    whole = [lanes for lanes in known if lanes.shape == node.shape]
    spread = [lanes for lanes in known if lanes.shape != node.shape]
    return np.asarray(reduce(np.logical_or, [reduce(np.logical_and, whole), *spread] if whole else spread))
