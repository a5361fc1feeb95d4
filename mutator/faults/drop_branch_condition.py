"""Test only one of the conditions of a branch or a selection."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for function in (*source.kernels, *source.launchers):
        refusals = {outer for node in function.find(cst.Raise) for outer in function.ancestors(node)}
        tests = [node.test for node in function.find(cst.If) if node not in refusals]
        tests += [test for call in function.calls("tl.where") if (test := call.value("condition", 0))]
        masks = roles(function).masks if function.is_kernel else frozenset()
        for node in function.find(cst.BooleanOperation):
            if node in masks or node in tests:
                yield from (
                    source.replace(node, source.operand(side) if node.lpar else source.of(side))
                    for side in (node.left, node.right)
                )
        for both in function.find(cst.BinaryOperation):
            if (
                isinstance(both.operator, cst.BitAnd | cst.BitOr)
                and both not in masks
                and both in map(function.definition, tests)
            ):
                yield from (function.keep_only(both, side) for side in (both.left, both.right))


FAULT = Fault(
    sites=sites,
    kind=Kind.INCOMPLETE_MASK,
    predicts=MISPLACED,
    symptom="Right with the usual options, and wrong with one combination of them.",
    cause="A case was added, and a condition was not widened for it.",
    fix="List the combinations of the options, and follow each through the code.",
    exposed_by="each combination of options",
    hints=(
        "Most calls work.",
        "Look for a branch that is taken too often, or too seldom.",
        "The condition on line {line} is incomplete.",
    ),
    seen_in="fla-org/flash-linear-attention@1d9fd67c0e59",
    matches=(
        """
        - if IS_DECODE and HAS_STATE:
        + if IS_DECODE:
              x = tl.load(state_ptr)
        """,
        """
        - s = tl.where((rows >= cols) & (cols < n), s, 0.0)
        + s = tl.where(rows >= cols, s, 0.0)
        """,
    ),
    spares=(
        """
        if n < 0 or n > 64:
            raise ValueError(n)
        kernel[(n,)](x)
        """,
    ),
    makes_exercises=False,
)
