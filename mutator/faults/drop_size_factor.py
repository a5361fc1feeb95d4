"""Leave a factor out of the size of a grid or a buffer."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import allocations, number
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    sizes = [(launch.host, size) for launch in source.launches for size in launch.grid_sizes]
    for host, call, _ in allocations(source, "empty", "zeros"):
        sizes += [(host, argument.value) for argument in call.node.args if not argument.keyword]
    for host, size in sizes:
        products = (node for node in host.within(size) if isinstance(node, cst.BinaryOperation))
        for node in (node for node in products if isinstance(node.operator, cst.Multiply)):
            if number(node.right) is None:  # or it is `drop_launcher_factor`
                yield from (host.keep_only(node, side) for side in (node.left, node.right))


FAULT = Fault(
    sites=sites,
    kind=Kind.GRID_SIZE,
    predicts=MISPLACED,
    symptom="Right while some count is 1, and then unwritten or out of bounds.",
    cause="The kernel was split along another dimension, and the launcher did not follow.",
    fix="Count the programs, and the elements that they write together.",
    exposed_by="no size or count of tiles that is 1",
    hints=(
        "Small inputs work.",
        "Compare the launcher's sizes with the kernel's indices.",
        "A size on line {line} is too small.",
    ),
    seen_in="Dao-AILab/flash-attention@abf04a56e1f0",
    matches=(
        """
        - kernel[(batch * heads,)](x)
        + kernel[(batch,)](x)
        """,
    ),
    spares=("kernel[(batch, heads)](x, batch * heads)",),
    makes_exercises=False,
)
