"""Multiply fp32 matrices in half precision."""

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, call in source.calls("tl.dot"):
        widened = {cast.node: cast for cast in roles(kernel).casts if cast.to == "tl.float32"}
        operands = [widened.get(argument.value) for argument in call.node.args[:2]]  # type: ignore[call-overload]
        if len(operands) == 2 and all(operands):
            yield [source.replace(cast.dtype, f"{source.tl}.bfloat16") for cast in operands]


FAULT = Fault(
    sites=sites,
    kind=Kind.LOW_PRECISION,
    predicts=MISCOMPUTED,
    symptom="An error that grows with the number of chunks.",
    cause="A running fp32 matrix is rounded to the inputs' precision before each product.",
    fix="Keep both operands in fp32.",
    exposed_by="long inputs, with a tolerance near their rounding",
    hints=(
        "Short inputs are close enough.",
        "What is rounded on every trip?",
        "The product on line {line} needs fp32 operands.",
    ),
    seen_in="fla-org/flash-linear-attention@99db89bfe2c4",
    matches=(
        """
        - state = tl.dot(step.to(tl.float32), state.to(tl.float32))
        + state = tl.dot(step.to(tl.bfloat16), state.to(tl.bfloat16))
        """,
    ),
    spares=("state = tl.dot(step, state)",),
    makes_exercises=False,
)
