"""Add the stabilising constant after the square root instead of under it."""

import libcst as cst

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import number
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, call in source.calls("tl.sqrt", "tl.rsqrt", "tl.sqrt_rn"):
        total = call.value("x", 0)
        if (
            isinstance(total, cst.BinaryOperation)
            and isinstance(total.operator, cst.Add)
            and (source.of(total.right) in kernel.parameters or number(total.right))
        ):
            root = source.of(call.node.func).replace("rsqrt", "sqrt")
            moved = f"({root}({source.bare(total.left)}) + {source.of(total.right)})"
            yield source.replace(call.node, f"(1.0 / {moved})" if call.name == "tl.rsqrt" else moved)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=MISCOMPUTED,
    symptom="Slightly off on ordinary inputs, and far off on rows whose values are tiny.",
    cause="`sqrt(v) + eps` is not `sqrt(v + eps)`. Near zero, the first is smaller by orders of magnitude.",
    fix="Add epsilon to the variance, and then take the root.",
    exposed_by="values whose variance is near epsilon",
    hints=(
        "Compare the formula with the contract, bracket by bracket.",
        "Where does epsilon go?",
        "On line {line}, epsilon belongs under the root.",
    ),
    seen_in="fla-org/flash-linear-attention@9b9e47d719d9",
    matches=(
        """
        - rstd = 1.0 / tl.sqrt(variance + eps)
        + rstd = 1.0 / (tl.sqrt(variance) + eps)
        """,
    ),
    spares=("norm = tl.sqrt(variance)",),
)
