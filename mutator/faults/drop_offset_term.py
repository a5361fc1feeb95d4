"""Leave one addend out of an address."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.Add):
        role = roles(kernel)
        if node not in role.addresses:
            continue
        # The term that gives a tile its shape has to stay, or the kernel would not compile.
        if not role.is_index(node.right):
            yield kernel.keep_only(node, node.left)
        elif not role.is_index(node.left) and not role.is_pointer(node.left):
            yield kernel.keep_only(node, node.right)


FAULT = Fault(
    sites=sites,
    kind=Kind.MISSING_OFFSET,
    predicts=MISPLACED,
    symptom="The first row, batch or tile is right, and the others repeat it or are never written.",
    cause="The address leaves out the start of this program's share.",
    fix="Write the address as one term for each dimension, and count the terms.",
    exposed_by="more than one row, batch and tile",
    hints=(
        "Which part of the output is right?",
        "Count the dimensions of each tensor, and the terms in its address.",
        "The offset on line {line} lacks a term.",
    ),
    seen_in="fla-org/flash-linear-attention@d38ed8b5c288",
    matches=(
        """
        - x = tl.load(x_ptr + row * stride + tl.arange(0, B))
        + x = tl.load(x_ptr + tl.arange(0, B))
        """,
    ),
    spares=("x = tl.load(x_ptr + tl.arange(0, B)) + bias",),
)
