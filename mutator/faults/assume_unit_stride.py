"""Leave a stride out of an address."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.Multiply):
        for position, stride in ((node.left, node.right), (node.right, node.left)):
            if node in roles(kernel).addresses and source.of(stride) in roles(kernel).strides:
                yield kernel.keep_only(node, position)


FAULT = Fault(
    sites=sites,
    kind=Kind.STRIDE_ASSUMPTION,
    predicts=MISPLACED,
    symptom="Wrong on transposed or sliced tensors. If the stride is a row's, wrong on all but the first row.",
    cause="Neighbouring elements are next to each other in memory only along a dimension whose stride is 1.",
    fix="Multiply each position by its stride.",
    exposed_by="a transposed or sliced input",
    hints=(
        "Compare the strides of the failing input with those of one that works.",
        "Is every stride that is passed also used, wherever it applies?",
        "A position on line {line} is not multiplied by its stride.",
    ),
    seen_in="ModelTC/lightllm@66a5e8af9fdf",
    matches=(
        """
        - x = tl.load(x_ptr + offs * stride)
        + x = tl.load(x_ptr + offs)
        """,
    ),
    spares=("x = tl.load(x_ptr + tl.program_id(0) * BLOCK)",),
)
