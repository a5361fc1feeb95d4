"""Count all the heads or rows where a group's count belongs."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.FloorDivide):
        if roles(kernel).is_position(node) and kernel.parameters_in(node.right):
            yield kernel.keep_only(node, node.left)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_BOUND,
    predicts=MISPLACED,
    symptom="Right with one group, and out of bounds or wrong with several.",
    cause="An index or a count over all the groups is used for one of them.",
    fix="Divide by the number of groups, or by the size of one.",
    exposed_by="several groups, such as more query heads than key heads",
    hints=("Try it with one group.", "Check what each count is a count of.", "Line {line} lacks a division."),
    seen_in="fla-org/flash-linear-attention@bd32e7b54b1e",
    matches=(
        """
        - k = tl.load(k_ptr + tl.program_id(0) // GROUP * stride)
        + k = tl.load(k_ptr + tl.program_id(0) * stride)
        """,
    ),
    spares=("x = tl.load(x_ptr + n // 2)",),
    makes_exercises=False,
)
