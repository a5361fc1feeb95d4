"""Remove a statement that scales a value, or the incoming gradient from a backward pass."""

import libcst as cst

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, update in source.find(cst.AugAssign):
        if isinstance(update.operator, cst.MultiplyAssign | cst.DivideAssign) and not roles(kernel).is_position(update):
            yield kernel.remove_statement(update)
    for host in (host for host in source.hosts if host.name == "backward"):
        incoming = [*host.parameters][1:]
        for node in host.find(cst.BinaryOperation):
            for kept, factor in ((node.left, node.right), (node.right, node.left)):
                if isinstance(node.operator, cst.Multiply) and source.of(factor) in incoming:
                    yield host.keep_only(node, kept)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=MISCOMPUTED,
    symptom="Right when a scale, a decay or the incoming gradient is 1, and wrong otherwise.",
    cause="A factor that is 1 in the simplest case was forgotten.",
    fix="Compare the code with the formula, factor by factor.",
    exposed_by="a scale, or an incoming gradient, that is not 1",
    hints=(
        "The error is a factor.",
        "One input has no effect on the result.",
        "Near line {line}, a value is not scaled.",
    ),
    seen_in="fla-org/flash-linear-attention@4626d9fff52a",
    matches=(
        """
          x = tl.load(x_ptr)
        - x *= scale
          tl.store(x_ptr, x)
        """,
        """
          def backward(ctx, grad):
        -     return ctx.saved * grad
        +     return ctx.saved
        """,
    ),
    spares=(
        """
        row *= stride
        x = tl.load(x_ptr + row)
        """,
    ),
    makes_exercises=False,
)
