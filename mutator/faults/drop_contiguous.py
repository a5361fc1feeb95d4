"""Hand a kernel that assumes a dense layout a tensor of any layout."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for host, call in source.host_calls(".contiguous"):
        parent = host.parents[call.node]
        if not call.receiver:
            continue
        if isinstance(parent, cst.Assign) and source.of(parent.targets[0].target) == source.of(call.receiver):
            yield host.remove_statement(parent)
        else:
            yield source.replace(call.node, source.of(call.receiver))


FAULT = Fault(
    sites=sites,
    kind=Kind.MISSING_CONTIGUOUS,
    predicts=MISPLACED,
    symptom="Right on contiguous tensors, and scrambled or out of bounds on views.",
    cause="The kernel works out addresses from sizes alone, and a view's elements do not lie that way.",
    fix="Call `.contiguous()` in the launcher, or pass the strides.",
    exposed_by="a transposed or sliced input",
    hints=(
        "Compare the strides of the failing input with those of one that works.",
        "What does the kernel assume of each tensor's layout, and who makes it so?",
        "A tensor near line {line} should be made contiguous.",
    ),
    seen_in="fla-org/flash-linear-attention@f5347537de1f",
    matches=(
        """
        - x = x.contiguous()
          kernel[(1,)](x)
        """,
        """
        - kernel[(1,)](x.contiguous())
        + kernel[(1,)](x)
        """,
    ),
    spares=("kernel[(1,)](x, x.stride(0))",),
)
