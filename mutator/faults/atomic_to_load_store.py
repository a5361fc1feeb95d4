"""Add with a load and a store where an atomic is needed."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import accesses
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, access in accesses(source):
        if (
            access.call.name == "tl.atomic_add"
            and access.value
            and isinstance(kernel.parents[access.call.node], cst.Expr)
        ):
            pointer, mask = source.of(access.pointer), f", mask={source.of(access.mask.value)}" if access.mask else ""
            total = f"{source.tl}.load({pointer}{mask}) + {source.operand(access.value)}"
            yield source.replace(access.call.node, f"{source.tl}.store({pointer}, {total}{mask})")


FAULT = Fault(
    sites=sites,
    kind=Kind.RACE,
    predicts=(Reason.RACE,),
    symptom="Sums that come out too small, by a different amount on each run.",
    cause="Two programs read the same old value, and the later store wipes out the earlier one's addition.",
    fix="Use `tl.atomic_add`.",
    exposed_by="several programs that add to one element",
    hints=(
        "Can two programs work on the same element?",
        "What happens if both load before either stores?",
        "The update on line {line} must be atomic.",
    ),
    seen_in="fla-org/flash-linear-attention@2cec2a333f06",
    matches=(
        """
        - tl.atomic_add(out_ptr + offs, part, mask=mask)
        + tl.store(out_ptr + offs, tl.load(out_ptr + offs, mask=mask) + part, mask=mask)
        """,
    ),
    spares=("ticket = tl.atomic_add(count_ptr, 1)",),
)
