"""Compute a mask, and then pass it to no access."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import Access, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel in source.kernels:
        users: dict[str, list[Access]] = {}
        for access in roles(kernel).accesses:
            if access.mask and isinstance(access.mask.value, cst.Name):
                users.setdefault(access.mask.value.value, []).append(access)
        for name, masked in users.items():
            if len(masked) == len(kernel.uses(name)) > 1:
                yield [
                    edit
                    for access in masked
                    for edit in source.remove_arguments(access.call.node, [*filter(None, (access.mask, access.other))])
                ]


FAULT = Fault(
    sites=sites,
    kind=Kind.MISSING_MASK,
    predicts=(Reason.OUT_OF_BOUNDS,),
    symptom="Accesses past the end of every tensor, at sizes that the tile does not divide.",
    cause="A mask is only a tensor of booleans. It does nothing until a load or a store is given it.",
    fix="Pass `mask=` to each load and store.",
    exposed_by="a size that is no multiple of the tile, with memory checked",
    hints=(
        "Sizes that the tile divides work. What about the others?",
        "One variable is never used.",
        "From line {line} on, no access is given the mask.",
    ),
    seen_in="fla-org/flash-linear-attention@b67113b41e47",
    matches=(
        """
          mask = offs < n
        - x = tl.load(x_ptr + offs, mask=mask)
        - tl.store(out_ptr + offs, x, mask=mask)
        + x = tl.load(x_ptr + offs)
        + tl.store(out_ptr + offs, x)
        """,
    ),
    spares=("x = tl.load(x_ptr + offs, mask=offs < n)",),
)
