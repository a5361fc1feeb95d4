"""Leave an atomic that only adds with the default, strongest ordering."""

import libcst as cst

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for _, call in source.calls("tl.atomic_add", "tl.atomic_max", "tl.atomic_min"):
        order = call.argument("sem")
        if order and isinstance(order.value, cst.SimpleString) and order.value.raw_value == "relaxed":
            yield source.remove_arguments(call.node, [order])


FAULT = Fault(
    sites=sites,
    kind=Kind.CONTENTION,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.FENCES,),
    symptom="Right results, but every atomic is slow.",
    cause=(
        "By default an atomic both acquires and releases, so it waits until all the program's earlier accesses "
        "have ended."
    ),
    fix='Pass `sem="relaxed"` to an atomic that orders nothing else.',
    exposed_by="a benchmark",
    hints=(
        "The atomics are needed. Is all that they promise?",
        "Look up the default of an atomic's `sem`.",
        "The atomic on line {line} can be relaxed.",
    ),
    matches=(
        """
        - tl.atomic_add(out_ptr, x, sem="relaxed")
        + tl.atomic_add(out_ptr, x)
        """,
    ),
    spares=("tl.atomic_add(out_ptr, x)",),
)
