"""Fold a constant into a scale inside a loop, so that it compounds."""

import libcst as cst

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import operations, roles
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit


def sites(source: Source) -> Sites:
    for kernel, node in operations(source, cst.Multiply):
        role, inner = roles(kernel), node.left
        if not (isinstance(inner, cst.BinaryOperation) and isinstance(inner.operator, cst.Multiply)):
            continue
        scale = source.of(inner.right)
        line = next(outer for outer in kernel.ancestors(node) if isinstance(outer, cst.BaseStatement))
        is_scaled = scale in kernel.parameters and not kernel.is_constexpr(scale) and role.is_data(node)
        is_constant = not role.is_data(node.right) and not role.is_index(node.right)
        if is_scaled and is_constant and kernel.loop_around(node) and isinstance(line, cst.SimpleStatementLine):
            start = source.lines_span(line)[0]
            update = f"{source.indentation(line)}{scale} *= {source.bare(node.right)}{source.module.default_newline}"
            yield [Edit(start, start, update), kernel.keep_only(node, inner)]


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=MISCOMPUTED,
    symptom="Right with one trip of the loop, and further off with each one more.",
    cause="A value that is meant to be set once is updated in place inside the loop.",
    fix="Move the update above the loop.",
    exposed_by="more than one trip of the loop",
    hints=("One tile works.", "What in the loop changes that should not?", "Line {line} runs on every trip."),
    seen_in="FlagOpen/FlagGems@73acbe67ad5d",
    matches=(
        """
          for i in range(n):
        -     total += tl.load(x_ptr + i) * scale * 1.442695
        +     scale *= 1.442695
        +     total += tl.load(x_ptr + i) * scale
        """,
    ),
    spares=("total = tl.load(x_ptr) * scale * 1.442695",),
    makes_exercises=False,
)
