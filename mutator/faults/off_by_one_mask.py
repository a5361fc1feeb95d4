"""Let a mask admit one element too many."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import comparisons, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node, target in comparisons(source):
        if node in roles(kernel).masks and isinstance(target.operator, cst.LessThan):
            yield source.replace_operator(target.operator, "<=")


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_BOUND,
    predicts=MISPLACED,
    symptom="An access exactly one element past the end, or one element of the next row.",
    cause="Positions start at 0, so the last valid one is `n - 1`.",
    fix="Compare with `<`.",
    exposed_by="a size that is no multiple of the tile, with memory checked",
    hints=(
        "How far out of bounds is the access?",
        "Which is the last position that the mask lets through?",
        "The comparison on line {line} should be strict.",
    ),
    seen_in="fla-org/flash-linear-attention@0dc10ac202a2",
    matches=(
        """
        - x = tl.load(x_ptr + offs, mask=offs < n)
        + x = tl.load(x_ptr + offs, mask=offs <= n)
        """,
    ),
    spares=("y = tl.where(x < 0, 0, x)",),
)
