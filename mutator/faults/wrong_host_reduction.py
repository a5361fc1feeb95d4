"""Add up a launcher's partial results over all their dimensions."""

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for host in source.hosts:
        for call in host.calls(".sum", ".mean"):
            if (dim := call.argument("dim", 0)) and len(call.node.args) == 1:
                yield source.remove_arguments(call.node, [dim])


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_AXIS,
    predicts=MISCOMPUTED,
    symptom="Right with one batch and one head, since the total then broadcasts unnoticed.",
    cause="A sum over some dimensions became one over all.",
    fix="Name the dimensions, and check the result's shape.",
    exposed_by="more than one batch and head",
    hints=(
        "Try it with one batch.",
        "Check the shape after each reduction in the launcher.",
        "The sum on line {line} takes in too much.",
    ),
    seen_in="fla-org/flash-linear-attention@3129326416c4",
    matches=(
        """
          kernel[(1,)](partial)
        - grad += partial.sum((2, 3))
        + grad += partial.sum()
        """,
    ),
    spares=(
        """
        kernel[(1,)](partial)
        total = partial.sum()
        """,
    ),
    makes_exercises=False,
)
