"""Fill with minus infinity where a finite value, or the dtype's least, is needed."""

import math

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import accesses, number, selections
from triton_mutate.mutator.syntax.source import Source

_VAST = -1e4


def sites(source: Source) -> Sites:
    fills = [(kernel, access.other.value) for kernel, access in accesses(source) if access.other]
    fills += [(kernel, value) for kernel, call in source.calls("tl.full") if (value := call.value("value", 1))]
    fills += [(kernel, filler) for kernel, _, _, _, filler in selections(source)]
    for kernel, fill in fills:
        value = kernel.definition(fill)
        call = kernel.call(value)
        if -math.inf < (number(value) or 0) <= _VAST or (call and "min" in call.name.split("_")[1:]):
            yield source.replace(fill, '-float("inf")')


FAULT = Fault(
    sites=sites,
    kind=Kind.FILL_VALUE,
    predicts=MISCOMPUTED,
    symptom="NaN in a row that is all masked, or wrong results for integers.",
    cause="Infinity minus infinity is NaN, and an integer cannot hold infinity.",
    fix="Use a finite value, or the least of the dtype.",
    exposed_by="a row that is all masked, or an integer dtype",
    hints=(
        "Most rows work.",
        "Follow a row in which every lane is masked.",
        "The value on line {line} has to be finite.",
    ),
    seen_in="FlagOpen/FlagGems@a2ef0179e920",
    matches=(
        """
        - s = tl.where(mask, s, -1.0e6)
        + s = tl.where(mask, s, -float("inf"))
        """,
        """
        - x = tl.load(x_ptr, mask=mask, other=get_dtype_min(dtype))
        + x = tl.load(x_ptr, mask=mask, other=-float("inf"))
        """,
    ),
    spares=("s = tl.where(mask, s, -1.0)",),
    makes_exercises=False,
)
