"""Assign to a running total instead of adding to it."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, update in source.find(cst.AugAssign):
        if (
            isinstance(update.operator, cst.AddAssign)
            and kernel.loop_around(update)
            and roles(kernel).is_data(update.value)
        ):
            yield source.replace_operator(update.operator, "=")
    for kernel, call in source.calls("tl.dot"):
        if (total := call.argument("acc", 2)) and kernel.loop_around(call.node):
            yield source.remove_arguments(call.node, [total])


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=(Reason.WRONG_VALUES,),
    symptom="Right while the input fits one tile. Beyond that, only the last tile counts.",
    cause="Each trip round the loop replaces the total.",
    fix="Use `+=`, or pass the accumulator to `tl.dot`.",
    exposed_by="an input of more than one tile",
    hints=(
        "One tile works. What happens to its result when a second follows?",
        "Follow the running total round the loop.",
        "Line {line} replaces the total instead of adding to it.",
    ),
    seen_in="fla-org/flash-linear-attention@23da0a15693e",
    matches=(
        """
          for k in range(n):
              a = tl.load(a_ptr + k)
        -     acc += tl.dot(a, b)
        +     acc = tl.dot(a, b)
        """,
        """
          for k in range(n):
        -     acc = tl.dot(a, b, acc)
        +     acc = tl.dot(a, b)
        """,
    ),
    spares=(
        """
        for k in range(n):
            a = tl.load(ptrs)
            ptrs += step
        """,
    ),
)
