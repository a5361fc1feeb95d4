"""Fill an output with zeros that the kernel then overwrites whole."""

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import allocations
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for _, _, name in allocations(source, "empty"):
        yield source.replace(name, name.value.replace("empty", "zeros"))


FAULT = Fault(
    sites=sites,
    kind=Kind.NEEDLESS_TRAFFIC,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.NEEDLESS_FILL,),
    symptom="Right results, a third or a half slower than they could be.",
    cause="`torch.zeros` is a kernel of its own, and it writes the whole output once more.",
    fix="Use `torch.empty` for what is written whole.",
    exposed_by="a benchmark",
    hints=(
        "The kernel is as fast as it can be. What else runs?",
        "Count the passes over the output.",
        "The buffer on line {line} need not be zeroed.",
    ),
    seen_in="linkedin/Liger-Kernel@07804e43a5e6",
    matches=(
        """
        - out = torch.empty_like(x)
        + out = torch.zeros_like(x)
          kernel[(1,)](x, out)
        """,
    ),
    spares=(
        """
        out = torch.zeros_like(x)
        kernel[(1,)](x, out)
        """,
    ),
)
