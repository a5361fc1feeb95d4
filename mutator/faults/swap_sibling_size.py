"""Use one size where another belongs, such as N for M."""

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel in source.kernels:
        sizes = roles(kernel).sizes
        for index, name in enumerate(sizes):
            sibling = sizes[index + 1] if index + 1 < len(sizes) else sizes[index - 1]
            yield from (source.replace(use, sibling) for use in kernel.uses(name))


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_DIMENSION,
    predicts=MISPLACED,
    symptom="Right on square inputs, and wrong or out of bounds on others.",
    cause="A line was copied from its neighbour, and one size was not changed.",
    fix="Write the shape of each tensor beside its use, and check each size against it.",
    exposed_by="dimensions that all differ",
    hints=(
        "Try it with all sizes equal.",
        "Check each size against the axis that it is used for.",
        "Line {line} uses the size of another dimension.",
    ),
    seen_in="fla-org/flash-linear-attention@7c730eb57d6b",
    matches=(
        """
          rows, cols = tl.arange(0, BM), tl.arange(0, BN)
        - x = tl.load(ptrs, mask=(rows[:, None] < m) & (cols[None, :] < n))
        + x = tl.load(ptrs, mask=(rows[:, None] < n) & (cols[None, :] < n))
        """,
    ),
    spares=("x = tl.load(ptrs, mask=tl.arange(0, B) < n)",),
)
