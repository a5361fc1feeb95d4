"""Remove the early return, or the floor of a divisor, that a launcher has for an empty case."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import number
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for host in source.hosts:
        for node in host.find(cst.If):
            if (
                not node.orelse
                and not isinstance(host.parents[node], cst.If)
                and isinstance(node.body, cst.IndentedBlock)
            ):
                returns = any(isinstance(part, cst.Return) for part in host.within(node.body.body[-1]))
                if returns and any(
                    number(test.comparator) == 0
                    for test in host.within(node.test)
                    if isinstance(test, cst.ComparisonTarget)
                ):
                    yield host.remove_statement(node)
        divisions = (
            node for node in host.nodes if isinstance(getattr(node, "operator", None), cst.Divide | cst.DivideAssign)
        )
        divisors = host.flows(getattr(node, "right", None) or getattr(node, "value", None) for node in divisions)
        for call in host.calls("max", ".clamp", ".clamp_min"):
            values = [*filter(None, [call.receiver]), *(argument.value for argument in call.node.args)]
            if call.node in divisors and len(values) == 2 and number(values[1]) is not None:
                yield host.keep_only(call.node, values[0])


FAULT = Fault(
    sites=sites,
    kind=Kind.UNSTABLE_MATHS,
    predicts=(Reason.WRONG_VALUES, Reason.RUNTIME_ERROR),
    symptom="NaN or an exception when there is nothing to work on.",
    cause="A size or a count of zero reaches a division or a launch.",
    fix="Decide what the result of nothing is, and return it early.",
    exposed_by="an empty tensor, or targets that are all ignored",
    hints=(
        "Ordinary inputs work.",
        "What if a count is zero?",
        "Near line {line}, a guard against zero is missing.",
    ),
    seen_in="FlagOpen/FlagGems@15fb59ae264e",
    matches=(
        """
        - if n == 0:
        -     return out
          kernel[(n,)](out)
        """,
        """
          kernel[(n,)](loss)
        - mean = loss.sum() / max(count, 1)
        + mean = loss.sum() / count
        """,
    ),
    spares=("kernel[(max(n, 1),)](out)",),
    makes_exercises=False,
)
