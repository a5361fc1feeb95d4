"""Compute in the inputs' own precision."""

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import casts, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, cast in casts(source):
        if cast.to == "tl.float32" and roles(kernel).is_data(cast.operand):
            yield kernel.keep_only(cast.node, cast.operand)


FAULT = Fault(
    sites=sites,
    kind=Kind.LOW_PRECISION,
    predicts=MISCOMPUTED,
    symptom="Right on fp32. On fp16 and bf16 it is a little off, or overflows.",
    cause="Arithmetic on two half-precision values is done in half precision, and so is their sum.",
    fix="Cast to `tl.float32` straight after the load.",
    exposed_by="half-precision inputs, with a tolerance near their rounding",
    hints=(
        "Which dtypes fail?",
        "Write down the dtype of each value, for fp16 inputs.",
        "The value on line {line} should be cast to fp32.",
    ),
    seen_in="linkedin/Liger-Kernel@be1cdc176be7",
    matches=(
        """
        - x = tl.load(x_ptr + offs).to(tl.float32)
        + x = tl.load(x_ptr + offs)
        """,
    ),
    spares=(
        """
        scale = tl.program_id(0).to(tl.float32)
        tl.store(out_ptr, scale)
        """,
    ),
)
