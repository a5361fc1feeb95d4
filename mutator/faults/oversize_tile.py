"""Launch with a tile that is far too large."""

import libcst as cst

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import launch_settings
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for _, _, side in launch_settings(source):
        if isinstance(side, cst.Integer) and 512 <= side.evaluated_value <= 2048:
            yield source.replace(side, "8192")


FAULT = Fault(
    sites=sites,
    kind=Kind.LAUNCH_CONFIG,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.LOW_OCCUPANCY,),
    symptom="Right results, slower than they could be, most of all on short rows.",
    cause=(
        "Each thread needs so many registers for its part of the tile that only two or three programs fit on a"
        " multiprocessor, which then has little to run while they wait."
    ),
    fix="Give each thread 16 to 64 bytes of each tensor: with four warps, a tile of 1,024 or so.",
    exposed_by="a benchmark",
    hints=(
        "How many programs does a multiprocessor hold at once?",
        "`grade fix.py --explain` shows the registers of each thread.",
        "The tile on line {line} is too large.",
    ),
    matches=(
        """
          @triton.jit
          def kernel(x_ptr, BLOCK: tl.constexpr):
              tl.store(x_ptr + tl.arange(0, BLOCK), 0)
          def launch(x):
        -     kernel[(1,)](x, BLOCK=1024)
        +     kernel[(1,)](x, BLOCK=8192)
        """,
    ),
    spares=("kernel[(1,)](x, n=1024)",),
)
