"""Take x from the grid's y axis and y from its x axis."""

import itertools

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel in source.kernels:
        axes = [
            axis for call in kernel.calls("tl.program_id") if isinstance(axis := call.value("axis", 0), cst.Integer)
        ]
        if len({axis.value for axis in axes}) == len(axes):
            yield from (source.swap(first, second) for first, second in itertools.pairwise(axes))


FAULT = Fault(
    sites=sites,
    kind=Kind.GRID_SIZE,
    predicts=MISPLACED,
    symptom="Right on square images. On others a strip is never written.",
    cause="Rows come first in a tensor's shape, and x comes first in a grid.",
    fix="Match each `tl.program_id(axis)` with the grid's entry of that number.",
    exposed_by="a grid whose sides differ",
    hints=(
        "Try a square input.",
        "What does each axis of the grid count, in the launcher and in the kernel?",
        "The program ids from line {line} on read each other's axes.",
    ),
    seen_in="fla-org/flash-linear-attention@f52529ee8a7b",
    matches=(
        """
        - x, y = tl.program_id(0), tl.program_id(1)
        + x, y = tl.program_id(1), tl.program_id(0)
        """,
    ),
    spares=("x = tl.program_id(0)",),
)
