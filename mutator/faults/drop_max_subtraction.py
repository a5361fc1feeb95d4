"""Exponentiate without first subtracting the maximum."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import EXPONENTIALS, MAXIMA
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, call in source.calls(*EXPONENTIALS):
        shifted = kernel.definition(call.node.args[0].value) if call.node.args else None
        if (
            isinstance(shifted, cst.BinaryOperation)
            and isinstance(shifted.operator, cst.Subtract)
            and kernel.comes_from(shifted.right, "tl.max", *MAXIMA)
        ):
            yield kernel.keep_only(shifted, shifted.left)


FAULT = Fault(
    sites=sites,
    kind=Kind.UNSTABLE_MATHS,
    predicts=(Reason.WRONG_VALUES,),
    symptom=(
        "NaN or infinity on large values, and zeros on very negative ones. In an online softmax, wrong everywhere."
    ),
    cause="`exp` overflows fp32 past 88, and underflows below -103.",
    fix="Subtract the row's maximum from every exponent.",
    exposed_by="values of large magnitude",
    hints=(
        "What are the largest and smallest values that the kernel computes?",
        "Look at the argument of each exponential.",
        "The exponent on line {line} needs the maximum taken off.",
    ),
    seen_in="flagos-ai/FlagAttention#25",
    matches=(
        """
        - weights = tl.exp(x - tl.max(x, axis=0))
        + weights = tl.exp(x)
        """,
    ),
    spares=("decay = tl.exp(last - gate)",),
)
