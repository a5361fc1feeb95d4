"""Combine a tile with its rows' sums as if those were a row."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in source.find(cst.Subscript):
        is_column = [source.of(element.slice).strip() for element in node.slice] == [":", "None"]
        if is_column and kernel.call(node.value, "tl.sum", "tl.max", "tl.min"):
            yield source.replace(node, source.of(node.value))


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_AXIS,
    predicts=(*MISCOMPUTED, Reason.COMPILE_ERROR),
    symptom="Right with one row to a program, and wrong or refused with more.",
    cause="A reduction drops its axis, and the vector that is left spreads along the other one.",
    fix="Put the axis back with `[:, None]`.",
    exposed_by="enough rows for a program to take several",
    hints=(
        "Few rows work.",
        "Write down the shape of each value.",
        "On line {line}, a vector spreads along the wrong axis.",
    ),
    seen_in="BobMcDear/attorch@3199f2db58df",
    matches=(
        """
        - y = x - tl.sum(x, axis=1)[:, None]
        + y = x - tl.sum(x, axis=1)
        """,
    ),
    spares=("y = x - mean[:, None]",),
    makes_exercises=False,
)
