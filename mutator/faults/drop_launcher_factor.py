"""Leave a constant factor out of a count of programs or a bucket of the tuning key."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import launch_inputs
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for host, nodes in launch_inputs(source):
        for node in host.find(cst.BinaryOperation):
            if node in nodes and isinstance(node.operator, cst.Multiply) and isinstance(node.right, cst.Integer):
                yield host.keep_only(node, node.left)


FAULT = Fault(
    sites=sites,
    kind=Kind.LAUNCH_CONFIG,
    predicts=(Reason.TOO_SLOW,),
    symptom="Too few programs to hide latency, or tuning that starts again too often.",
    cause="A count that was scaled for the hardware is used unscaled.",
    fix="Launch several programs for each multiprocessor, and keep a key's buckets wide.",
    exposed_by="a benchmark over sizes",
    hints=(
        "The results are right.",
        "Count the programs, and the runs of the autotuner.",
        "The value on line {line} is too small.",
    ),
    seen_in="Dao-AILab/flash-attention@2afa43cdab1e",
    matches=(
        """
        - kernel[(multiprocessors * 8,)](x)
        + kernel[(multiprocessors,)](x)
        """,
    ),
    spares=("kernel[(batch * heads,)](x)",),
    makes_exercises=False,
)
