"""Promise the compiler that every row starts at a multiple of 16 elements."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.Multiply):
        role = roles(kernel)
        loaded = kernel.flows(access.pointer for access in role.accesses if access.call.name == "tl.load")
        scales_row = source.of(node.right) in role.strides and kernel.comes_from(node.left, "tl.program_id")
        if node in loaded and scales_row and not role.is_index(node):
            yield source.replace(node, f"{source.tl}.multiple_of({source.bare(node)}, 16)")


FAULT = Fault(
    sites=sites,
    kind=Kind.FALSE_PROMISE,
    predicts=(Reason.RUNTIME_ERROR,),
    symptom="A misaligned address, or shifted values, when rows have an odd length.",
    cause="`tl.multiple_of` is not checked. The compiler believes it, and loads 16 bytes at a time.",
    fix="Remove the hint. Triton already notices arguments that are multiples of 16.",
    exposed_by="a row stride that is no multiple of 16, with a width that is",
    hints=(
        "What does the kernel tell the compiler, and is it always so?",
        "Check each hint against the failing case's strides.",
        "The promise on line {line} is false.",
    ),
    seen_in="fla-org/flash-linear-attention@fc2df0178f1d",
    matches=(
        """
        - x = tl.load(x_ptr + tl.program_id(0) * stride + tl.arange(0, B))
        + x = tl.load(x_ptr + tl.multiple_of(tl.program_id(0) * stride, 16) + tl.arange(0, B))
        """,
    ),
    spares=("x = tl.load(x_ptr + tl.program_id(0) * B + tl.arange(0, B))",),
)
