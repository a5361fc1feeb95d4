"""Use the general formula where a `tl.where` singles out some values or positions."""

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import number, roles, selections
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node, _, first, second in selections(source):
        if number(second) is None:  # or it is `drop_padding_guard`
            yield kernel.keep_only(node, second)
            if roles(kernel).is_position(node):
                yield kernel.keep_only(node, first)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=MISCOMPUTED,
    symptom="Right on random inputs, and wrong or NaN on ties, zeros or empty rows.",
    cause="The formula does not hold at one point, which random values never hit.",
    fix="Find where the formula divides by zero or has a kink, and select the right value there.",
    exposed_by="ties, zeros, or a row that is all masked",
    hints=(
        "Random inputs work.",
        "Try equal values, and zeros.",
        "Line {line} needs a special case.",
    ),
    seen_in="linkedin/Liger-Kernel@e9786b0586f2",
    matches=(
        """
        - m = tl.where(m == -float("inf"), 0.0, m)
        + m = m
        """,
    ),
    spares=("x = tl.where(mask, x, 0.0)",),
    makes_exercises=False,
)
