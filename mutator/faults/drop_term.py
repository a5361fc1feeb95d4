"""Leave a term out of a sum or a difference of values."""

import libcst as cst

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import EXPONENTIALS, operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.Add, cst.Subtract):
        is_data = roles(kernel).is_data
        if is_data(node) and not kernel.call(kernel.parents[kernel.parents[node]], *EXPONENTIALS):
            yield kernel.keep_only(node, node.left if is_data(node.left) else node.right)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=MISCOMPUTED,
    symptom="Wrong everywhere, by an amount that follows one of the inputs.",
    cause="One term of the definition, such as a bias, a correction or an epsilon, was never added.",
    fix="Subtract the right result from the wrong one, and look for that difference in the definition.",
    exposed_by="any input where the term is not negligible",
    hints=(
        "The addresses are fine. Subtract the right value from a wrong one.",
        "Compare the formula with the contract, term by term.",
        "The expression on line {line} lacks a term.",
    ),
    seen_in="fla-org/flash-linear-attention@23da0a15693e",
    matches=(
        """
          x = tl.load(x_ptr + offs)
        - tl.store(out_ptr + offs, x * weight + bias)
        + tl.store(out_ptr + offs, x * weight)
        """,
    ),
    spares=("x = tl.load(x_ptr + start + offs)",),
)
