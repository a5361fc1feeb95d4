"""Use one small `num_warps` for every tile size."""

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for launch in source.launches:
        if warps := launch.call.value("num_warps"):
            yield source.replace(launch.host.definition(warps), "2")


FAULT = Fault(
    sites=sites,
    kind=Kind.LAUNCH_CONFIG,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.SPILLS,),
    symptom="Right results, at a good speed on small tiles and a poor one on large.",
    cause="A large tile spread over few threads needs more registers than each has, and spills to memory.",
    fix="Raise `num_warps` with the size of the tile.",
    exposed_by="a benchmark",
    hints=(
        "Which shapes lag most?",
        "Work out how many values each thread has to hold.",
        "`num_warps` on line {line} is too small for large tiles.",
    ),
    seen_in="ROCm/aiter#5189",
    matches=(
        """
        - kernel[(1,)](x, num_warps=16 if block > 4096 else 4)
        + kernel[(1,)](x, num_warps=2)
        """,
    ),
    spares=("kernel[(1,)](x)",),
)
