"""Remove a branch that treats some values specially."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import roles
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit


def sites(source: Source) -> Sites:
    for kernel, node in source.find(cst.If):
        exits = any(isinstance(inner, cst.Return) for inner in kernel.within(node.body))
        if node.orelse or isinstance(kernel.parents[node], cst.If) or not isinstance(node.body, cst.IndentedBlock):
            continue
        if exits:
            yield kernel.remove_statement(node)
        elif roles(kernel).is_data(node.test):
            yield Edit(*source.lines_span(node), source.dedented(node.body, node))


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=MISPLACED,
    symptom="Right on ordinary inputs, and wrong or out of bounds on those that the contract singles out.",
    cause="The special value, such as an ignored target or a padding index, is handled like any other.",
    fix="List the contract's exceptions, and find the line that handles each.",
    exposed_by="the special value itself",
    hints=(
        "Ordinary inputs work. Read the contract for its exceptions.",
        "One argument is never used.",
        "Near line {line}, a test for the special value is missing.",
    ),
    seen_in="fla-org/flash-linear-attention@23da0a15693e",
    matches=(
        """
          index = tl.load(index_ptr)
        - if index != padding:
        -     tl.store(out_ptr + index, 1)
        + tl.store(out_ptr + index, 1)
        """,
        """
        - if target == ignored:
        -     return
          tl.store(out_ptr + target, 1)
        """,
    ),
    spares=(
        """
        if HAS_BIAS:
            x += bias
        """,
    ),
)
