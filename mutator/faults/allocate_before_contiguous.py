"""Give the output the input's layout, and only then make the input dense."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import allocations
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit


def sites(source: Source) -> Sites:
    for host, call, _ in allocations(source, "empty", "zeros"):
        like, line = call.value("input", 0), host.parents[host.parents[call.node]]
        if call.name.endswith("_like") and isinstance(like, cst.Name) and isinstance(line, cst.SimpleStatementLine):
            for statement, value in host.reaching(like)[:1]:
                dense = host.call(value, ".contiguous")
                if dense and dense.receiver and source.of(dense.receiver) == like.value:
                    end, moved = source.span(line)[1], source.indentation(line) + source.of(statement)
                    yield [host.remove_statement(statement), Edit(end, end, moved + source.module.default_newline)]


FAULT = Fault(
    sites=sites,
    kind=Kind.MISSING_CONTIGUOUS,
    predicts=MISPLACED,
    symptom="The right values in the wrong places, for a transposed input.",
    cause="`empty_like` keeps the strides of a permuted tensor, and the kernel writes as if it were dense.",
    fix="Make the input contiguous first.",
    exposed_by="a transposed input",
    hints=(
        "Print the strides of the output.",
        "Which tensor does the output take its layout from?",
        "The order of the statements from line {line} on matters.",
    ),
    seen_in="FlagOpen/FlagGems@5680d366a101",
    matches=(
        """
        - x = x.contiguous()
          out = torch.empty_like(x)
        + x = x.contiguous()
          kernel[(1,)](x, out)
        """,
    ),
    spares=(
        """
        out = torch.empty_like(x)
        kernel[(1,)](x, out)
        """,
    ),
    makes_exercises=False,
)
