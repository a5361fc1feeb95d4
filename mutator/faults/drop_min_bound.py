"""Remove the `min` or the `%` that keeps a position in range."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import MINIMA, operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, call in source.calls(*MINIMA):
        if roles(kernel).is_position(call.node) and len(call.node.args) == 2:
            yield from (kernel.keep_only(call.node, argument.value) for argument in call.node.args)
    for kernel, node in operations(source, cst.Modulo):
        if node in roles(kernel).addresses:
            yield kernel.keep_only(node, node.left)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_BOUND,
    predicts=MISPLACED,
    symptom="Only the last group or chunk goes wrong, and only when it is partial.",
    cause="A bound assumes that every chunk is whole, or a position is not brought back into range.",
    fix="Take the smaller of the chunk's end and the tensor's.",
    exposed_by="a last chunk that is partial",
    hints=(
        "Which program fails, and what is special about its share?",
        "Work out the last program's range by hand.",
        "The value on line {line} needs limiting.",
    ),
    seen_in="fla-org/flash-linear-attention@bf1d945b91d9",
    matches=(
        """
        - for row in range(start, tl.minimum(start + ROWS, n)):
        + for row in range(start, start + ROWS):
              tl.store(x_ptr + row, 0)
        """,
    ),
    spares=("y = tl.minimum(tl.load(x_ptr), 6.0)",),
)
