"""Address with a head's own number where that of its group belongs, or the reverse."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.FloorDivide):
        groups = [name for name, found in kernel.assignments.items() if [value for _, value in found] == [node]]
        if not groups or not isinstance(node.left, cst.Name) or node.left.value not in kernel.assignments:
            continue
        member, remainders = node.left.value, operations(source, cst.Modulo)
        # With its remainder too, the number is only being taken apart.
        if not any(owner is kernel and source.of(other.left) == member for owner, other in remainders):
            for name, other in ((member, groups[0]), (groups[0], member)):
                later = (
                    use for use in kernel.uses(name) if source.span(use) > source.span(node) and use is not node.left
                )
                yield from (source.replace(use, other) for use in later if use in roles(kernel).addresses)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_DIMENSION,
    predicts=MISPLACED,
    symptom="Right when each group has one head, and wrong or out of bounds when heads share one.",
    cause="Two tensors have different numbers of heads, and one is indexed as the other.",
    fix="Note for each tensor which count of heads it has.",
    exposed_by="more heads than groups",
    hints=(
        "Try it with as many groups as heads.",
        "There are two numbers for a head.",
        "Line {line} uses the wrong one.",
    ),
    seen_in="fla-org/flash-linear-attention@a1e135ba9d8a",
    matches=(
        """
          head = tl.program_id(0)
          group = head // G
        - k = tl.load(k_ptr + group * K)
        + k = tl.load(k_ptr + head * K)
        """,
    ),
    spares=(
        """
        pid = tl.program_id(0)
        row, col = pid // N, pid % N
        x = tl.load(x_ptr + row * stride + col)
        """,
    ),
    makes_exercises=False,
)
