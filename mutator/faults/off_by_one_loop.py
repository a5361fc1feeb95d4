"""Stop a loop one short."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, call in source.calls("range", "tl.range"):
        bounds = [argument.value for argument in call.node.args if not argument.keyword]
        if bounds and isinstance(kernel.parents[call.node], cst.For):
            stop = bounds[min(1, len(bounds) - 1)]
            yield source.replace(stop, f"{source.operand(stop)} - 1")


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_BOUND,
    predicts=(Reason.WRONG_VALUES, Reason.UNINITIALIZED, Reason.IMPRECISE),
    symptom="The last tile is missing: always, or only when it holds a single element.",
    cause="`range` leaves out its end already.",
    fix="Loop up to the size, or the count of tiles, itself.",
    exposed_by="a size of 1, or one more than a multiple of the tile",
    hints=(
        "Which sizes fail?",
        "Count the loop's trips for the failing size by hand.",
        "The loop on line {line} stops too early.",
    ),
    seen_in="fla-org/flash-linear-attention@bd32e7b54b1e",
    matches=(
        """
        - for start in range(0, n, BLOCK):
        + for start in range(0, n - 1, BLOCK):
              acc += tl.load(x_ptr + start)
        """,
    ),
    spares=(
        """
        for i in tl.static_range(4):
            acc += i
        """,
    ),
)
