"""Allocate a buffer with two of its sizes in the wrong order."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import allocations
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for _, call, _ in allocations(source, "empty", "zeros"):
        shape = call.value("size", 0)
        if isinstance(shape, cst.Tuple | cst.List) and len(shape.elements) > 1:
            yield source.swap(shape.elements[-2].value, shape.elements[-1].value)


FAULT = Fault(
    sites=sites,
    kind=Kind.GRID_SIZE,
    predicts=MISPLACED,
    symptom="Right on square inputs. On others the result has the wrong shape, or its rows overlap.",
    cause="The buffer's shape disagrees with the way that the kernel addresses it.",
    fix="Check each allocation against the contract.",
    exposed_by="dimensions that all differ",
    hints=(
        "Try a square input.",
        "Compare what the launcher allocates with what the kernel writes.",
        "The shape on line {line} is in the wrong order.",
    ),
    seen_in="fla-org/flash-linear-attention@e18aedf291b9",
    matches=(
        """
        - out = torch.empty((m, n), device=x.device)
        + out = torch.empty((n, m), device=x.device)
          kernel[(1,)](x, out)
        """,
    ),
    spares=(
        """
        out = torch.empty(n)
        kernel[(1,)](out)
        """,
    ),
)
