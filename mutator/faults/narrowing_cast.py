"""Store a result through fp16, whatever the dtype of the output."""

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import accesses, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    half = f"{source.tl}.float16"
    for kernel, access in accesses(source):
        value = access.value
        if value and access.call.name == "tl.store" and roles(kernel).is_data(value):
            cast_already = next((cast for cast in roles(kernel).casts if cast.node is value), None)
            yield (
                source.replace(cast_already.dtype, half)
                if cast_already
                else source.replace(value, f"{source.operand(value)}.to({half})")
            )


FAULT = Fault(
    sites=sites,
    kind=Kind.NARROWING_CAST,
    predicts=MISCOMPUTED,
    symptom="Right on fp16. Wider types lose their low bits, and large values become infinite.",
    cause="A dtype is written into the kernel, and it cannot hold every input.",
    fix="Cast to `ptr.dtype.element_ty`, or let the store do it.",
    exposed_by="each dtype, with values outside the narrow type's range",
    hints=(
        "Which dtypes fail, and which work?",
        "Look for a dtype that is spelled out.",
        "The cast on line {line} is too narrow.",
    ),
    seen_in="FlagOpen/FlagGems@18347b37a1ae",
    matches=(
        """
          x = tl.load(x_ptr + offs)
        - tl.store(out_ptr + offs, x.to(out_ptr.dtype.element_ty))
        + tl.store(out_ptr + offs, x.to(tl.float16))
        """,
    ),
    spares=("tl.store(out_ptr + offs, 0.0)",),
)
