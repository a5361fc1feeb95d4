"""Forget the other case of a kernel's option."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit


def sites(source: Source) -> Sites:
    for kernel, node in source.find(cst.If):
        if isinstance(node.orelse, cst.Else):
            inside = kernel.within(node.orelse)
            # A branch that only gives names their first values has to be there, or the kernel would not compile.
            if any(isinstance(part, cst.AugAssign) or kernel.call(part, "tl.store") for part in inside):
                yield Edit(*source.lines_span(node.orelse), "")


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=(*MISCOMPUTED, Reason.UNINITIALIZED),
    symptom="Right with an option on, and wrong with it off.",
    cause="The work was written under `if`, and nothing does it for the other case.",
    fix="Write out what each value of the option needs.",
    exposed_by="both values of each option",
    hints=(
        "Try every option both ways.",
        "One case of a branch does nothing.",
        "The branch that ends before line {line} needs an `else`.",
    ),
    seen_in="fla-org/flash-linear-attention@23da0a15693e",
    matches=(
        """
          if GATED:
              total += tl.load(x_ptr) * gate
        - else:
        -     total += tl.load(x_ptr)
        """,
    ),
    spares=(
        """
        if GATED:
            x = gate
        else:
            x = 1.0
        """,
    ),
    makes_exercises=False,
)
