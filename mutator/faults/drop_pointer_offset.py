"""Never move a pointer to its program's batch or head."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, update in source.find(cst.AugAssign):
        if update in roles(kernel).addresses and not kernel.loop_around(update):
            yield kernel.remove_statement(update)


FAULT = Fault(
    sites=sites,
    kind=Kind.MISSING_OFFSET,
    predicts=MISPLACED,
    symptom="Right for the first batch or head, which all the others then use too.",
    cause="The pointers are moved to the program's place at the top of the kernel, and one was left out.",
    fix="Check that every tensor with a batch axis is moved.",
    exposed_by="more than one row, batch and head",
    hints=(
        "Compare the first batch with the second.",
        "Follow each pointer from the top of the kernel.",
        "A pointer should be moved at line {line}.",
    ),
    seen_in="fla-org/flash-linear-attention@d38ed8b5c288",
    matches=(
        """
        - x_ptr += tl.program_id(0) * stride
          x = tl.load(x_ptr + offs)
        """,
    ),
    spares=(
        """
        for _ in range(n):
            x = tl.load(x_ptr)
            x_ptr += stride
        """,
    ),
    makes_exercises=False,
)
