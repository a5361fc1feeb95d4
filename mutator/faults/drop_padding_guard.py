"""Let the lanes past an edge take part in a result."""

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import number, selections
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node, _, kept, filler in selections(source):
        if number(filler) is not None:
            yield kernel.keep_only(node, kept)


FAULT = Fault(
    sites=sites,
    kind=Kind.PADDING_LEAK,
    predicts=MISCOMPUTED,
    symptom="Right when the tile divides the size. Otherwise a sum, a variance or a softmax is off.",
    cause=("A masked load fills its spare lanes, but arithmetic changes them: `0 - mean` and `exp(0)` are not zero."),
    fix="Put the neutral value back with `tl.where` just before the lanes are combined.",
    exposed_by="a size that is no multiple of the tile",
    hints=(
        "Every access is in bounds. What do the lanes that should not count hold?",
        "Follow those lanes from the load to the result.",
        "The value on line {line} needs a `tl.where`.",
    ),
    seen_in="linkedin/Liger-Kernel@f4a51fb878a4",
    matches=(
        """
        - centred = tl.where(mask, x - mean, 0.0)
        + centred = x - mean
        """,
    ),
    spares=("best = tl.where(better, x, best)",),
)
