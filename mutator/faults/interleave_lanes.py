"""Give each program elements that lie a whole grid apart, in place of a block of neighbours."""

import libcst as cst

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import operations
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, total in operations(source, cst.Add):
        start, lanes = total.left, kernel.call(total.right, "tl.arange")
        if lanes and isinstance(start, cst.BinaryOperation) and isinstance(start.operator, cst.Multiply):
            program = kernel.call(kernel.definition(start.left), "tl.program_id")
            if program and program.node.args and source.of(start.right) == source.of(lanes.node.args[-1].value):
                step = f"{source.tl}.num_programs({source.of(program.node.args[0])})"
                yield [kernel.keep_only(start, start.left), source.append(lanes.node, f" * {step}")]


FAULT = Fault(
    sites=sites,
    kind=Kind.ACCESS_PATTERN,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.UNCOALESCED,),
    symptom="Right results, many times slower than they could be.",
    cause=(
        "Memory moves in sectors of 32 bytes. When the lanes of a load lie far apart, each brings a whole sector "
        "for one element."
    ),
    fix="Give each program consecutive elements: `pid * BLOCK + tl.arange(0, BLOCK)`.",
    exposed_by="a benchmark",
    hints=(
        "Every element is handled once. By whom?",
        "How far apart are the addresses of two neighbouring lanes?",
        "The lanes on line {line} should be neighbours in memory.",
    ),
    matches=(
        """
        - offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        + offs = tl.program_id(0) + tl.arange(0, BLOCK) * tl.num_programs(0)
          tl.store(x_ptr + offs, 0, mask=offs < n)
        """,
    ),
    spares=("tl.store(x_ptr + tl.program_id(0) * n + tl.arange(0, BLOCK), 0)",),
)
