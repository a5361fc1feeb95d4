"""Use one setting of warps, stages or tiles where it depends on the size or the GPU."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import launch_inputs
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.tuning import tuners


def sites(source: Source) -> Sites:
    chosen = [node for _, nodes in launch_inputs(source) for node in nodes]
    for node in (*chosen, *(node for tuner in tuners(source) for node in tuner.nodes)):
        if isinstance(node, cst.IfExp):
            options = [node.body, node.orelse]
            if all(isinstance(option, cst.Integer | cst.List) for option in options):
                yield from (source.replace(node, source.of(option)) for option in options)


FAULT = Fault(
    sites=sites,
    kind=Kind.LAUNCH_CONFIG,
    predicts=(Reason.TOO_SLOW, Reason.COMPILE_ERROR),
    symptom="Slow for some sizes, or out of shared memory on some GPUs.",
    cause="A setting that suits one size or GPU is used for all.",
    fix="Choose it by the size and the GPU, or tune it.",
    exposed_by="a benchmark over sizes, and a smaller GPU",
    hints=(
        "Time it at several sizes.",
        "Which setting should follow the size?",
        "The value on line {line} does not suit every case.",
    ),
    seen_in="Dao-AILab/flash-attention@908a5b224485",
    matches=(
        """
        - kernel[(1,)](x, num_warps=4 if width <= 64 else 8)
        + kernel[(1,)](x, num_warps=8)
        """,
    ),
    spares=("kernel[(1,)](x, num_warps=4)",),
    makes_exercises=False,
)
