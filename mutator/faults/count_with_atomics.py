"""Count every element with an atomic of its own."""

import libcst as cst

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, count in source.calls("tl.histogram"):
        statement, values, mask = kernel.parents[count.node], count.value("input", 0), count.value("mask", 2)
        if not (isinstance(statement, cst.AugAssign) and values and mask):
            continue
        for flush in kernel.calls("tl.atomic_add"):
            pointer, total = flush.value("pointer", 0), flush.value("val", 1)
            if isinstance(pointer, cst.BinaryOperation) and total and source.of(total) == source.of(statement.target):
                address = f"{source.of(pointer.left)} + {source.operand(values)}"
                atomic = f'{source.of(flush.node.func)}({address}, 1, mask={source.of(mask)}, sem="relaxed")'
                names = {node.value for node in kernel.within(flush.node) if isinstance(node, cst.Name)}
                unused = [  # what only the last atomic needed
                    found
                    for name in names
                    for found, _ in kernel.assignments.get(name, ())
                    if found is not statement and all(flush.node in kernel.ancestors(use) for use in kernel.uses(name))
                ]
                removed = [kernel.remove_statement(node) for node in (*unused, kernel.parents[flush.node])]
                yield [source.replace(statement, atomic), *removed]


FAULT = Fault(
    sites=sites,
    kind=Kind.CONTENTION,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.CONTENDED_ATOMICS,),
    symptom="Right results, tens of times slower than they could be.",
    cause="Atomics on one address take turns, and here all programs aim at the same few.",
    fix="Count within the program with `tl.histogram`, and add to the result once at the end.",
    exposed_by="a benchmark",
    hints=(
        "How often is the result written to?",
        "How many programs want the same counter at one time?",
        "Line {line} should count in the program's own registers.",
    ),
    matches=(
        """
        - counts += tl.histogram(x, BINS, mask=x < n)
        + tl.atomic_add(out_ptr + x, 1, mask=x < n, sem="relaxed")
        - tl.atomic_add(out_ptr + tl.arange(0, BINS), counts)
        """,
    ),
    spares=("tl.store(out_ptr + tl.arange(0, BINS), tl.histogram(x, BINS))",),
)
