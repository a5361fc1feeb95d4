"""Use an exponential formula even where it overflows."""

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import EXPONENTIALS, MAXIMA, MINIMA, number, selections
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node, _, first, second in selections(source):
        for safe, unsafe in ((first, second), (second, first)):
            if (
                number(safe) is None
                and kernel.comes_from(unsafe, *EXPONENTIALS)
                and not kernel.comes_from(safe, *EXPONENTIALS)
            ):
                yield kernel.keep_only(node, unsafe)
    for kernel, call in source.calls("tl.clamp", *MINIMA, *MAXIMA):
        arguments = [argument.value for argument in call.node.args]
        guarded = kernel.flows(
            function.node for function in kernel.calls(*EXPONENTIALS, "tl.log", "tl.log2", "tl.sqrt", "tl.rsqrt")
        )
        if call.node in guarded and len(arguments) > 1 and number(arguments[1]) is not None:
            yield kernel.keep_only(call.node, arguments[0])


FAULT = Fault(
    sites=sites,
    kind=Kind.UNSTABLE_MATHS,
    predicts=(Reason.WRONG_VALUES,),
    symptom="Infinity or NaN on extreme values, where the true result is finite.",
    cause="An intermediate overflows, although the next step would have brought it back into range.",
    fix="Clamp the argument, or switch to the formula's limit beyond a threshold.",
    exposed_by="values of large magnitude",
    hints=(
        "The formula is right on paper. What about in fp32?",
        "Which intermediate is largest, for the failing values?",
        "Line {line} needs another way for extreme values.",
    ),
    seen_in="state-spaces/mamba@3854ad8cbba8",
    matches=(
        """
        - y = tl.where(x > 20.0, x, tl.log(1.0 + tl.exp(x)))
        + y = tl.log(1.0 + tl.exp(x))
        """,
        """
        - y = tl.log(tl.maximum(p, 1e-10))
        + y = tl.log(p)
        """,
    ),
    spares=("y = tl.maximum(x, 0.0)",),
)
