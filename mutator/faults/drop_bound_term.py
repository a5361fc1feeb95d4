"""Leave a term out of a limit, or the `- 1` out of a last position."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import operations, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.Add, cst.Subtract):
        role = roles(kernel)
        if node in role.addresses and isinstance(node.operator, cst.Add):  # that is `drop_offset_term`
            continue
        tests = (outer.test for outer in kernel.ancestors(node) if isinstance(outer, cst.If))
        is_limit = role.is_position(node) or (
            any(node in kernel.within(test) for test in tests) and not role.is_data(node)
        )
        if is_limit and not role.is_index(node.right):
            yield kernel.keep_only(node, node.left)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_BOUND,
    predicts=MISPLACED,
    symptom="Right in the first tile or on even sizes, and wrong at an edge.",
    cause="A limit was not moved along with the position, or a length was taken for the last index.",
    fix="Work the limit out by hand for the last, partial tile.",
    exposed_by="several tiles, of which the last is partial",
    hints=(
        "One tile alone may work.",
        "Look at where each range ends.",
        "The limit on line {line} lacks a term.",
    ),
    seen_in="fla-org/flash-linear-attention@51a8c0a88b9e",
    matches=(
        """
        - x = tl.load(x_ptr + start + cols, mask=cols < n - start)
        + x = tl.load(x_ptr + start + cols, mask=cols < n)
        """,
        """
        - last = tl.load(x_ptr + (n - 1) * stride)
        + last = tl.load(x_ptr + n * stride)
        """,
    ),
    spares=("x = tl.load(x_ptr + start) - 1",),
    makes_exercises=False,
)
