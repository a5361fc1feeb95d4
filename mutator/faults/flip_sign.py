"""Add where the formula subtracts, or subtract where it adds."""

import libcst as cst

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import EXPONENTIALS, operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.Add, cst.Subtract):
        if roles(kernel).is_data(node) and not kernel.call(kernel.parents[kernel.parents[node]], *EXPONENTIALS):
            yield source.replace_operator(node.operator, "-" if isinstance(node.operator, cst.Add) else "+")


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=MISCOMPUTED,
    symptom="Wrong everywhere, by twice one of the terms.",
    cause="A term has the wrong sign. Rotations and gradients invite this.",
    fix="Derive the formula again, and check each sign against it.",
    exposed_by="any input where the term is not negligible",
    hints=(
        "The addresses are fine, and no term is missing.",
        "Compare each sign with the contract.",
        "A sign on line {line} is wrong.",
    ),
    seen_in="state-spaces/mamba@a6a1dae6efbf",
    matches=(
        """
          a = tl.load(a_ptr + offs)
        - tl.store(out_ptr + offs, a * cos - b * sin)
        + tl.store(out_ptr + offs, a * cos + b * sin)
        """,
    ),
    spares=("x = tl.load(x_ptr + offs, mask=offs < n - start)",),
)
