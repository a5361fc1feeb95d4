"""Use `>` for `>=`, or the other way round, in a test that selects values."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import comparisons, roles
from triton_mutate.mutator.syntax.source import Source

_FLIPPED = {cst.LessThan: "<=", cst.LessThanEqual: "<", cst.GreaterThan: ">=", cst.GreaterThanEqual: ">"}


def sites(source: Source) -> Sites:
    for kernel, node, target in comparisons(source):
        symbol = _FLIPPED.get(type(target.operator))
        # A threshold such as `x > 20.0` usually joins two formulas that agree there.
        is_threshold = isinstance(target.comparator, cst.Float)
        if symbol and not is_threshold and node not in roles(kernel).masks:
            yield source.replace_operator(target.operator, symbol)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=(Reason.WRONG_VALUES,),
    symptom="Wrong only where two values are equal: on a diagonal, at a tie, or on the element at a boundary.",
    cause="The test includes or leaves out the equal case, against the definition.",
    fix="Work through the equal case by hand. In causal attention, a query sees its own key.",
    exposed_by="ties, or the element on the boundary",
    hints=(
        "Most elements are right. What do the wrong ones share?",
        "Check what each comparison does when its two sides are equal.",
        "The comparison on line {line} treats equality the wrong way.",
    ),
    seen_in="fla-org/flash-linear-attention@674f08521313",
    matches=(
        """
        - scores = tl.where(rows[:, None] >= cols[None, :], scores, -float("inf"))
        + scores = tl.where(rows[:, None] > cols[None, :], scores, -float("inf"))
        """,
    ),
    spares=(
        "x = tl.load(x_ptr + offs, mask=offs < n)",
        "y = tl.where(x > 20.0, x, soft)",
    ),
)
