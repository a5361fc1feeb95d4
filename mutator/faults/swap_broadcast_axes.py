"""Spread a vector along the wrong axis of a tile."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.function import Function
from triton_mutate.mutator.syntax.roles import launch_settings, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel in source.kernels:
        spread = {node: axis for node in kernel.find(cst.Subscript) if (axis := _axis(node)) is not None}
        for node in kernel.nodes:
            if isinstance(node, cst.Comparison | cst.BinaryOperation) and not roles(kernel).is_pointer(node):
                inside = [part for part in kernel.within(node) if isinstance(part, cst.Subscript) and part in spread]
                outermost = not isinstance(kernel.parents[node], cst.Comparison | cst.BinaryOperation)
                # Both of a pair change, so that the result still has two axes. It compiles only if the tile is square.
                if outermost and [spread[part] for part in inside] in ([0, 1], [1, 0]) and _is_square(kernel, inside):
                    yield [
                        source.replace(part, source.of(part.value) + ("[:, None]" if spread[part] else "[None, :]"))
                        for part in inside
                    ]


def _is_square(kernel: Function, vectors: list[cst.Subscript]) -> bool:
    source = kernel.source
    passed = {name: source.of(side) for launch, name, side in launch_settings(source) if launch.kernel is kernel}
    ranges = (kernel.call(node, "tl.arange") for node in kernel.flows(vectors))
    sides = {source.of(end) for call in ranges if call and (end := call.value("end", 1))}
    return len({passed.get(side, side) for side in sides}) == 1


def _axis(node: cst.Subscript) -> int | None:
    """The axis that a vector runs along after `[:, None]` or `[None, :]`."""
    match [element.slice for element in node.slice]:
        case [cst.Slice(lower=None, upper=None), cst.Index(value=cst.Name(value="None"))]:
            return 0
        case [cst.Index(value=cst.Name(value="None")), cst.Slice(lower=None, upper=None)]:
            return 1
    return None


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_AXIS,
    predicts=MISPLACED,
    symptom="Right on square inputs whose tiles are full. Otherwise a mask or a tile is transposed.",
    cause="`[:, None]` makes a column and `[None, :]` a row. In a square tile, either compiles.",
    fix="Index rows with `[:, None]` and columns with `[None, :]`, alike in pointers and masks.",
    exposed_by="dimensions that differ, with a square tile",
    hints=(
        "Try a square input.",
        "Which axis does each vector run along, in the pointers and in the mask?",
        "The vectors on line {line} run along each other's axes.",
    ),
    seen_in="fla-org/flash-linear-attention@3129326416c4",
    matches=(
        """
          rows, cols = tl.arange(0, B), tl.arange(0, B)
        - mask = (rows[:, None] < m) & (cols[None, :] < n)
        + mask = (rows[None, :] < m) & (cols[:, None] < n)
        """,
    ),
    spares=("mask = rows[:, None] < m",),
)
