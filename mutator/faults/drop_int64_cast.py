"""Compute an offset in 32 bits where it was widened to 64."""

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import casts, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, cast in casts(source):
        if cast.to == "tl.int64" and cast.node in roles(kernel).addresses:
            yield kernel.keep_only(cast.node, cast.operand)


FAULT = Fault(
    sites=sites,
    kind=Kind.INT32_OVERFLOW,
    predicts=(Reason.OUT_OF_BOUNDS,),
    symptom="An illegal access at a negative offset, only on very large tensors.",
    cause=(
        "Program ids and small integer arguments are 32-bit. Their product wraps round at 2^31, before it is "
        "added to the pointer."
    ),
    fix="Cast one factor to `tl.int64` before multiplying.",
    exposed_by="a tensor with offsets past 2^31",
    hints=(
        "Small tensors work. How large do the numbers in the address get?",
        "A product of two 32-bit integers is a 32-bit integer.",
        "The value on line {line} needs `.to(tl.int64)` before it is scaled.",
    ),
    seen_in="Dao-AILab/flash-attention@c79de85ffa0d",
    matches=(
        """
        - row = tl.program_id(0).to(tl.int64)
        + row = tl.program_id(0)
          x = tl.load(x_ptr + row * stride)
        """,
        """
        - x = tl.load(x_ptr + tl.cast(i + 1, tl.int64) * stride)
        + x = tl.load(x_ptr + (i + 1) * stride)
        """,
    ),
    spares=("tl.store(out_ptr, best.to(tl.int64))",),
)
