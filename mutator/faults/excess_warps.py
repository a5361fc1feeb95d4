"""Launch every program with as many warps as it may have."""

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.tuning import tuners


def sites(source: Source) -> Sites:
    tuned = {tuner.kernel for tuner in tuners(source)}
    for launch in source.launches:
        if launch.kernel in tuned or (launch.kernel and launch.kernel.calls("tl.dot")):
            continue
        if warps := launch.call.value("num_warps"):
            yield source.replace(launch.host.definition(warps), "32")
        else:
            yield source.add_arguments(launch.call.node, ["num_warps=32"])


FAULT = Fault(
    sites=sites,
    kind=Kind.LAUNCH_CONFIG,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.TOO_MANY_WARPS,),
    symptom="Right results, but slow, most of all on small tiles.",
    cause=(
        "A multiprocessor holds 2,048 threads. With 1,024 in a program, only two programs fit, and each thread "
        "has next to nothing to load while it waits."
    ),
    fix="Choose `num_warps` so that each thread has at least 16 bytes of each tile.",
    exposed_by="a benchmark",
    hints=(
        "More threads are not always more speed.",
        "Work out how many elements each thread has.",
        "`num_warps` on line {line} is too large for the tile.",
    ),
    matches=(
        """
        - kernel[(1,)](x, BLOCK=1024)
        + kernel[(1,)](x, BLOCK=1024, num_warps=32)
        """,
        """
        - kernel[(1,)](x, num_warps=4)
        + kernel[(1,)](x, num_warps=32)
        """,
    ),
    spares=("tl.store(x_ptr, 0)",),
)
