"""Remove the mask from one load, store or atomic."""

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import accesses
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for _, access in accesses(source):
        if access.mask:
            guards = [access.mask, access.other]  # Triton refuses `other` without a mask
        else:
            guards = [access.call.argument("boundary_check"), access.call.argument("padding_option")]
        if guards[0]:
            yield source.remove_arguments(access.call.node, [guard for guard in guards if guard])


FAULT = Fault(
    sites=sites,
    kind=Kind.MISSING_MASK,
    predicts=(Reason.OUT_OF_BOUNDS,),
    symptom=(
        "An access past the end of a tensor, at sizes that the tile does not divide. A GPU often returns right "
        "values anyway."
    ),
    cause=(
        "A tile has a fixed size, so the last one hangs over the edge. Without a mask, those lanes touch whatever"
        " lies there."
    ),
    fix=(
        "Mask every access whose lanes can leave the tensor, and give a load an `other` that does not change the "
        "result."
    ),
    exposed_by="a size that is no multiple of the tile, with memory checked",
    hints=(
        "Sizes that the tile divides work. What is different about the others?",
        "Look at what each access does in the last tile.",
        "The access on line {line} has no mask.",
    ),
    seen_in="FlagOpen/FlagGems@f395f956239c",
    matches=(
        """
        - x = tl.load(x_ptr + offs, mask=offs < n, other=0.0)
        + x = tl.load(x_ptr + offs)
        """,
        """
        - tl.store(out_ptr + offs, x, offs < n)
        + tl.store(out_ptr + offs, x)
        """,
        """
        - x = tl.load(block, boundary_check=(0, 1), cache_modifier=".ca")
        + x = tl.load(block, cache_modifier=".ca")
        """,
    ),
    spares=(
        "x = tl.load(x_ptr + offs)",
        "x = tl.load(x_ptr + offs, mask=None)",
    ),
)
