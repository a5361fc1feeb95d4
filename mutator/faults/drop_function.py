"""Use a value where the formula takes its exponential, logarithm or root."""

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import EXPONENTIALS, roles
from triton_mutate.mutator.syntax.source import Source

_FUNCTIONS = (*EXPONENTIALS, "tl.log", "tl.log2", "tl.sqrt", "tl.abs", "tl.sigmoid")


def sites(source: Source) -> Sites:
    for kernel, call in source.calls(*_FUNCTIONS):
        if len(call.node.args) == 1 and roles(kernel).is_data(call.node):
            yield kernel.keep_only(call.node, call.node.args[0].value)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=MISCOMPUTED,
    symptom="Wrong wherever one branch runs, often with the wrong sign.",
    cause="A value is kept as a logarithm or a square, and one place uses it as it is.",
    fix="Note the form that each stored value is in, and check each use.",
    exposed_by="any input that reaches this line, and whose result is compared",
    hints=(
        "The addresses are fine.",
        "Is each value in the form that the formula wants?",
        "A function is missing on line {line}.",
    ),
    seen_in="state-spaces/mamba@a6a1dae6efbf",
    matches=(
        """
          decay = tl.load(decay_ptr + offs)
        - tl.store(out_ptr + offs, x * tl.exp(decay))
        + tl.store(out_ptr + offs, x * decay)
        """,
    ),
    spares=("x = tl.load(x_ptr + tl.abs(offset))",),
    makes_exercises=False,
)
