"""Multiply by a mask instead of selecting with it."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import EXPONENTIALS, number, selections
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node, condition, first, second in selections(source):
        if number(second) == 0:
            product = f"{source.operand(first)} * {source.operand(condition)}"
        elif number(first) is None and number(second) is None and kernel.comes_from(second, *EXPONENTIALS):
            test = source.operand(condition)
            product = f"{source.operand(first)} * {test} + {source.operand(second)} * ~{test}"
        else:
            continue
        yield source.replace(
            node, product if isinstance(kernel.parents[node], cst.Assign | cst.Arg) else f"({product})"
        )


FAULT = Fault(
    sites=sites,
    kind=Kind.UNSTABLE_MATHS,
    predicts=(Reason.WRONG_VALUES,),
    symptom="NaN, on large values or on dirty padding.",
    cause="Infinity times zero is NaN. A product computes the unwanted value, and cannot get rid of it.",
    fix="Select with `tl.where`.",
    exposed_by="values that overflow in the lanes that are masked off",
    hints=(
        "Where could a NaN come from, with finite inputs?",
        "What is infinity times zero?",
        "Line {line} multiplies by a mask where it should select.",
    ),
    seen_in="fla-org/flash-linear-attention@4889a8b996c5",
    matches=(
        """
        - weights = tl.where(mask, tl.exp(x), 0.0)
        + weights = tl.exp(x) * mask
        """,
    ),
    spares=('scores = tl.where(mask, scores, -float("inf"))',),
)
