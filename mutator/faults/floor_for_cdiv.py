"""Round a count of tiles down instead of up."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for function, call in (*source.calls("tl.cdiv"), *source.host_calls("triton.cdiv")):
        if len(call.node.args) == 2:
            quotient = " // ".join(source.operand(argument.value) for argument in call.node.args)
            nested = isinstance(function.parents[call.node], cst.BinaryOperation | cst.Attribute | cst.UnaryOperation)
            yield source.replace(call.node, f"({quotient})" if nested else quotient)


FAULT = Fault(
    sites=sites,
    kind=Kind.GRID_SIZE,
    predicts=(Reason.UNINITIALIZED, Reason.WRONG_VALUES, Reason.RACE, Reason.OUT_OF_BOUNDS),
    symptom="The last, partial tile is missing. An input smaller than one tile launches nothing at all.",
    cause="`n // BLOCK` counts whole tiles only.",
    fix="Use `triton.cdiv` or `tl.cdiv`.",
    exposed_by="a size that is no multiple of the tile",
    hints=(
        "Sizes that the tile divides work.",
        "Count the tiles for the failing size by hand.",
        "The division on line {line} should round up.",
    ),
    seen_in="fla-org/flash-linear-attention@13161ba7b6fb",
    matches=(
        """
        - kernel[(triton.cdiv(n, 1024),)](x, n)
        + kernel[(n // 1024,)](x, n)
        """,
    ),
    spares=("kernel[(n,)](x, n)",),
)
