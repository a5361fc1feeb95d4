"""Leave a factor or a divisor out of a formula."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import EXPONENTIALS, operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.Multiply, cst.Divide):
        is_data = roles(kernel).is_data
        rescales = isinstance(node.operator, cst.Multiply) and kernel.comes_from(node.right, *EXPONENTIALS)
        if is_data(node) and not (rescales and kernel.loop_around(node)):  # that is `drop_rescale`
            if is_data(node.left):
                yield kernel.keep_only(node, node.left)
            elif isinstance(node.operator, cst.Multiply):
                yield kernel.keep_only(node, node.right)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=(Reason.WRONG_VALUES,),
    symptom="Wrong everywhere, often by one ratio for a whole row or tensor.",
    cause="A scale, a weight or a normaliser was never applied.",
    fix="Divide a wrong element by the right one, and look for that ratio in the definition.",
    exposed_by="any input where the factor is not 1",
    hints=(
        "The addresses are fine. Divide a wrong value by the right one.",
        "Compare the formula with the contract, factor by factor.",
        "The expression on line {line} lacks a factor or a divisor.",
    ),
    seen_in="FlagOpen/FlagGems@73acbe67ad5d",
    matches=(
        """
          x = tl.load(x_ptr + offs)
        - mean = tl.sum(x) / n
        + mean = tl.sum(x)
        """,
    ),
    spares=("x = tl.load(x_ptr + offs * stride)",),
)
