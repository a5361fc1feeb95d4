"""Guard only one of an access's two directions."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import accesses, operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.BitAnd):
        if node in roles(kernel).masks and all(
            any(isinstance(part, cst.Comparison) for part in kernel.flow(side)) for side in (node.left, node.right)
        ):
            yield kernel.keep_only(node, node.left)
            yield kernel.keep_only(node, node.right)
    for _, access in accesses(source):
        axes = access.call.value("boundary_check")
        if isinstance(axes, cst.Tuple) and len(axes.elements) == 2:
            yield from (source.replace(axes, f"({source.of(axis.value)},)") for axis in axes.elements)


FAULT = Fault(
    sites=sites,
    kind=Kind.INCOMPLETE_MASK,
    predicts=MISPLACED,
    symptom="Out of bounds, or the next row's values, when one particular dimension is ragged.",
    cause="A 2-D tile can hang over two edges, and the mask checks one.",
    fix="Join one condition for each axis with `&`.",
    exposed_by="a ragged size in each dimension in turn",
    hints=(
        "Which of the sizes has to be ragged for it to fail?",
        "Count the axes of each tile, and the conditions in its mask.",
        "The mask on line {line} lacks a condition.",
    ),
    seen_in="fla-org/flash-linear-attention@e18515a7fe12",
    matches=(
        """
        - x = tl.load(ptrs, mask=(rows[:, None] < m) & (cols[None, :] < n))
        + x = tl.load(ptrs, mask=rows[:, None] < m)
        """,
    ),
    spares=("x = tl.load(ptr + (i & 7), mask=i < n)",),
)
