"""Remove the `minimum` or `maximum` that keeps a value within a constant."""

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import MAXIMA, MINIMA, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, call in source.calls(*MINIMA, *MAXIMA, "tl.clamp"):
        values = [argument.value for argument in call.node.args]
        data = [value for value in values if roles(kernel).is_data(value)]
        if len(data) == 1 < len(values) and not roles(kernel).is_position(call.node):
            yield kernel.keep_only(call.node, data[0])


FAULT = Fault(
    sites=sites,
    kind=Kind.UNSTABLE_MATHS,
    predicts=MISCOMPUTED,
    symptom="Infinity, NaN or a wrapped value, only for extreme inputs.",
    cause="A value that is nearly always in range was taken to be always so.",
    fix="Clamp it before it is exponentiated, divided by or narrowed.",
    exposed_by="large values of both signs, and zeros",
    hints=("Ordinary values work.", "Which step has a limited range?", "The value on line {line} needs a bound."),
    matches=(
        """
          x = tl.load(x_ptr + offs)
        - tl.store(out_ptr + offs, tl.exp(tl.minimum(x, 0.0)))
        + tl.store(out_ptr + offs, tl.exp(x))
        """,
    ),
    spares=("x = tl.maximum(tl.load(x_ptr), tl.load(y_ptr))",),
    makes_exercises=False,
)
