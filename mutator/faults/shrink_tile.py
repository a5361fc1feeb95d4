"""Launch with a tile that is far too small."""

import libcst as cst

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import launch_settings
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for _, _, side in launch_settings(source):
        if isinstance(side, cst.Integer) and side.evaluated_value >= 512:
            yield source.replace(side, "64")


FAULT = Fault(
    sites=sites,
    kind=Kind.LAUNCH_CONFIG,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.TOO_MANY_PROGRAMS, Hazard.SMALL_TILE),
    symptom="Right results, at a fraction of the memory's bandwidth.",
    cause=(
        "With fewer elements than threads, warps idle, each load is narrow, and starting programs costs more than"
        " running them."
    ),
    fix="Give each thread at least 16 bytes of each tensor: with four warps, a tile of 1,024 or so.",
    exposed_by="a benchmark",
    hints=(
        "How much work does one program do?",
        "Compare the tile with the number of threads.",
        "The tile on line {line} is too small.",
    ),
    seen_in="Dao-AILab/flash-attention@2afa43cdab1e",
    matches=(
        """
          @triton.jit
          def kernel(x_ptr, BLOCK: tl.constexpr):
              tl.store(x_ptr + tl.arange(0, BLOCK), 0)
          def launch(x):
        -     kernel[(1,)](x, BLOCK=1024)
        +     kernel[(1,)](x, BLOCK=64)
        """,
    ),
    spares=("kernel[(1,)](x, n=1024)",),
)
