"""Lose the brackets round a sum that is then scaled."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.Multiply):
        for side in (node.left, node.right):
            is_sum = isinstance(side, cst.BinaryOperation) and isinstance(side.operator, cst.Add | cst.Subtract)
            if is_sum and (roles(kernel).is_position(node) or roles(kernel).is_data(node)):
                yield source.replace(side, source.bare(side))


FAULT = Fault(
    sites=sites,
    kind=Kind.MISSING_OFFSET,
    predicts=MISPLACED,
    symptom="Right where the factor is 1 or the first term is 0, as with a contiguous tensor or the first batch.",
    cause="`a + b * s` scales only `b`.",
    fix="Put the brackets back, or give the sum a name.",
    exposed_by="a factor other than 1, and more than one tile or batch",
    hints=(
        "Which inputs work, and which numbers are 0 or 1 for them?",
        "Read each expression as Python does, multiplication first.",
        "Line {line} lacks a pair of brackets.",
    ),
    seen_in="state-spaces/mamba@442fab4b1fd5",
    matches=(
        """
        - x = tl.load(x_ptr + (start + offs) * stride)
        + x = tl.load(x_ptr + start + offs * stride)
        """,
    ),
    spares=("x = tl.load(x_ptr + (offs * stride))",),
)
