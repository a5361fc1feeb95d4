"""Fill masked lanes, or start a running value, with something that is not neutral."""

import libcst as cst

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import accesses, number
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, access in accesses(source):
        fill = number(access.other.value) if access.other else None
        if access.other and fill:  # without it a GPU gives zero
            yield source.remove_arguments(access.call.node, [access.other])
        elif (
            access.other
            and fill == 0
            and any(access.call.node in kernel.flow(call.node) for call in kernel.calls("tl.sum"))
        ):
            yield source.replace(access.other.value, "1.0" if isinstance(access.other.value, cst.Float) else "1")
    for _, call in source.calls("tl.full"):
        if (start := call.value("value", 1)) and number(start) == -float("inf"):
            yield source.replace(start, "0.0")


FAULT = Fault(
    sites=sites,
    kind=Kind.FILL_VALUE,
    predicts=MISCOMPUTED,
    symptom="Right when the tile divides the size. Otherwise a sum is off, or a maximum is never below zero.",
    cause=(
        "Masked lanes still take part in a reduction. Zero is neutral for a sum, but not for a maximum or under `exp`."
    ),
    fix="Fill with the reduction's own neutral value: 0 for a sum, `-inf` for a maximum or a softmax.",
    exposed_by="a ragged size, with values that are all negative",
    hints=(
        "Every access is in bounds. What do the spare lanes hold?",
        "Which value leaves this reduction unchanged?",
        "The fill value on line {line} is not neutral.",
    ),
    seen_in="FlagOpen/FlagGems@a2ef0179e920",
    matches=(
        """
        - x = tl.load(x_ptr + offs, mask=mask, other=-float("inf"))
        + x = tl.load(x_ptr + offs, mask=mask)
        """,
    ),
    spares=("tl.store(out_ptr + offs, tl.load(x_ptr + offs, mask=mask, other=0.0), mask=mask)",),
)
