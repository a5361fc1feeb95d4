"""Leave one of several sizes out of the distance between rows."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.Multiply):
        role, inner = roles(kernel), node.left
        if (
            node in role.addresses
            and isinstance(inner, cst.BinaryOperation)
            and isinstance(inner.operator, cst.Multiply)
        ):
            sizes = kernel.parameters.keys() - {*role.tiles}
            if source.of(inner.right) in sizes and source.of(node.right) in sizes:
                yield kernel.keep_only(inner, inner.left)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_DIMENSION,
    predicts=MISPLACED,
    symptom="Right with one head, and wrong with more.",
    cause="The address was written for another order of dimensions.",
    fix="Write out the tensor's shape, and multiply each index by all the sizes that follow it.",
    exposed_by="no size of 1",
    hints=(
        "Try it with one head.",
        "Compare the addresses with the shapes.",
        "On line {line}, a step is too short.",
    ),
    seen_in="fla-org/flash-linear-attention@40334f1cb2e3",
    matches=(
        """
        - g = tl.load(g_ptr + t * H * K)
        + g = tl.load(g_ptr + t * K)
        """,
    ),
    spares=("g = tl.load(g_ptr + t * K)",),
    makes_exercises=False,
)
