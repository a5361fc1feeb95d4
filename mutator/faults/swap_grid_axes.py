"""List a grid's sizes in another order than the kernel reads them."""

import itertools

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for launch in source.launches:
        for first, second in itertools.pairwise(launch.grid_sizes):
            yield source.swap(first, second)


FAULT = Fault(
    sites=sites,
    kind=Kind.GRID_SIZE,
    predicts=(Reason.OUT_OF_BOUNDS, Reason.UNINITIALIZED, Reason.WRONG_VALUES, Reason.RACE),
    symptom=(
        "Right while the grid is square. Otherwise part of the output is unwritten, or spare programs run off the end."
    ),
    cause="The launcher and the kernel disagree on what each axis counts.",
    fix="Match the grid's entries with each `tl.program_id(axis)`.",
    exposed_by="a grid whose sides differ",
    hints=(
        "Try an input with as many tiles along each side.",
        "What does each axis of the grid count, in the launcher and in the kernel?",
        "Two sizes of the grid on line {line} have changed places.",
    ),
    seen_in="fla-org/flash-linear-attention@a4a2624b0f4c",
    matches=(
        """
        - grid = lambda meta: (rows, triton.cdiv(cols, meta["B"]))
        + grid = lambda meta: (triton.cdiv(cols, meta["B"]), rows)
          kernel[grid](x)
        """,
    ),
    spares=("kernel[(rows,)](x)",),
)
