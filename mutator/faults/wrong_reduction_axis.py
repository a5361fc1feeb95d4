"""Reduce along the wrong axis, or along all of them."""

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import number
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for _, call in source.calls("tl.sum", "tl.max", "tl.min", "tl.argmax", "tl.argmin", "tl.cumsum"):
        tile, axis = call.value("input", 0), call.argument("axis", 1)
        if tile and axis and number(axis.value) == 1:
            yield (
                source.remove_arguments(call.node, [axis])
                if call.name != "tl.cumsum"
                else source.replace(axis.value, "0")
            )
    for _, call in source.host_calls(".sum"):
        if (dim := call.value("dim", 0)) and number(dim) in (0, 1):
            yield source.replace(dim, "0" if number(dim) else "1")


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_AXIS,
    predicts=(Reason.WRONG_VALUES, Reason.RUNTIME_ERROR),
    symptom="Right on a single row. With more, rows take in each other's values.",
    cause="A reduction with no axis collapses the whole tile, and one with the wrong axis mixes rows.",
    fix="Write the tile's shape beside the reduction, and name the axis that should vanish.",
    exposed_by="more than one row in a tile",
    hints=(
        "One row works. How could a second one affect it?",
        "Write down the shape of each value before and after each reduction.",
        "The reduction on line {line} runs along the wrong axes.",
    ),
    seen_in="FlagOpen/FlagGems@3dd5b0665592",
    matches=(
        """
        - total = total + tl.sum(weights, axis=1)
        + total = total + tl.sum(weights)
        """,
    ),
    spares=("total = tl.sum(row, axis=0)",),
)
