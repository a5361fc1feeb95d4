"""Return a copy of an output that nothing else holds."""

import libcst as cst

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import allocations
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for host, call, _ in allocations(source, "empty"):
        for statement in host.find(cst.Return):
            if statement.value and host.definition(statement.value) is call.node:
                yield source.append(statement.value, ".clone()")


FAULT = Fault(
    sites=sites,
    kind=Kind.NEEDLESS_TRAFFIC,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.COPY,),
    symptom="Right results, at up to twice the time.",
    cause="A copy is a launch of its own, which reads the whole tensor and writes it again.",
    fix="Return the tensor that the kernel wrote.",
    exposed_by="a benchmark",
    hints=(
        "The kernel is as fast as it can be. What else runs?",
        "Count the passes over the output.",
        "The copy on line {line} is not needed.",
    ),
    matches=(
        """
          out = torch.empty_like(x)
          kernel[(1,)](x, out)
        - return out
        + return out.clone()
        """,
    ),
    spares=("kernel[(1,)](x)",),
)
