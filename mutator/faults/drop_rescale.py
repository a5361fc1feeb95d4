"""Forget to rescale an online softmax's running sums when the maximum rises."""

import libcst as cst

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import EXPONENTIALS, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel in source.kernels:
        for name in kernel.assignments:
            for update in roles(kernel).updates(name):
                if isinstance(update, cst.AugAssign) and isinstance(update.operator, cst.MultiplyAssign):
                    if kernel.comes_from(update.value, *EXPONENTIALS):
                        yield kernel.remove_statement(update)
                    continue
                for node in kernel.within(update.value):
                    match node:
                        case cst.BinaryOperation(left=cst.Name(value=scaled), operator=cst.Multiply()) if (
                            scaled == name
                        ):
                            if kernel.comes_from(node.right, *EXPONENTIALS):
                                yield kernel.keep_only(node, node.left)


FAULT = Fault(
    sites=sites,
    kind=Kind.UNSTABLE_MATHS,
    predicts=MISCOMPUTED,
    symptom="Right on one tile, and on rows whose maximum lies in the first.",
    cause="The earlier terms were weighted against the old maximum, and the new ones against a larger one.",
    fix="Multiply every running sum by `exp(old_max - new_max)` before adding to it.",
    exposed_by="several tiles, with the maximum in a later one",
    hints=(
        "One tile works. What changes when a later tile holds a larger value?",
        "Every running sum is relative to a maximum. Which one?",
        "The running sum on line {line} is not rescaled.",
    ),
    seen_in="flagos-ai/FlagAttention#25",
    matches=(
        """
          for i in range(n):
        -     total = total * tl.exp(top - new_top) + part
        +     total = total + part
        """,
    ),
    spares=(
        """
        for i in range(n):
            total = total * decay + part
        """,
    ),
)
