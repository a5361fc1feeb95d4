"""Use a size as a tile's side without rounding it up to a power of two."""

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import launch_inputs
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for host, nodes in launch_inputs(source):
        for call in host.calls("triton.next_power_of_2"):
            if call.node in nodes and len(call.node.args) == 1:
                yield host.keep_only(call.node, call.node.args[0].value)


FAULT = Fault(
    sites=sites,
    kind=Kind.BLOCK_SIZE,
    predicts=(Reason.COMPILE_ERROR,),
    symptom="It compiles only for sizes that are powers of two.",
    cause="`tl.arange` takes no other lengths.",
    fix="Round the side up, and mask the lanes past the size.",
    exposed_by="a size that is no power of two",
    hints=(
        "Try it with a size of 64.",
        "Read the compiler's message.",
        "The side on line {line} is not rounded.",
    ),
    seen_in="fla-org/flash-linear-attention@e389ef0728a3",
    matches=(
        """
        - kernel[(1,)](x, BLOCK=min(triton.next_power_of_2(n), 64))
        + kernel[(1,)](x, BLOCK=min(n, 64))
        """,
    ),
    spares=("kernel[(1,)](x, BLOCK=64)",),
    makes_exercises=False,
)
