"""Remove the `min` or `max` that keeps a launch's count or tile in range."""

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import launch_inputs, number
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for host, nodes in launch_inputs(source):
        for call in host.calls("min", "max"):
            if call.node in nodes and len(call.node.args) == 2:
                values = (argument.value for argument in call.node.args)
                yield from (host.keep_only(call.node, value) for value in values if number(value) is None)


FAULT = Fault(
    sites=sites,
    kind=Kind.GRID_SIZE,
    predicts=MISPLACED,
    symptom="Wrong or out of bounds only for very small or very large sizes.",
    cause="The launcher counts on a size being large, or small, enough.",
    fix="Bound the count by the work that there is, and the tile by what the kernel can do.",
    exposed_by="tiny and huge sizes",
    hints=("Middling sizes work.", "What do the spare programs do?", "The value on line {line} needs a bound."),
    seen_in="fla-org/flash-linear-attention@f52529ee8a7b",
    matches=(
        """
        - programs = min(multiprocessors, len(x))
        + programs = multiprocessors
          kernel[(programs,)](x)
        """,
    ),
    spares=(
        """
        print(min(a, b))
        kernel[(1,)](x)
        """,
    ),
    makes_exercises=False,
)
