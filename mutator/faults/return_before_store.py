"""Return early without writing the result for that case."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, branch in source.find(cst.If):
        inside = kernel.within(branch.body)
        if any(isinstance(inner, cst.Return) for inner in inside):
            stores = [inner for inner in inside if isinstance(inner, cst.Expr) and kernel.call(inner.value, "tl.store")]
            yield from map(kernel.remove_statement, stores)


FAULT = Fault(
    sites=sites,
    kind=Kind.UNWRITTEN_OUTPUT,
    predicts=(Reason.UNINITIALIZED,),
    symptom="Garbage in the rows that the kernel skips.",
    cause="A program that has nothing to compute still owns its part of the output.",
    fix="Store the neutral value before returning, or allocate with `torch.zeros`.",
    exposed_by="a skipped row, in dirty memory",
    hints=(
        "Which elements are never written, and what do their inputs share?",
        "Follow every way out of the kernel.",
        "The early return near line {line} must store a result first.",
    ),
    seen_in="fla-org/flash-linear-attention@bd67d1178269",
    matches=(
        """
          if target == ignored:
        -     tl.store(loss_ptr + row, 0.0)
              return
        """,
    ),
    spares=(
        """
        if row >= n:
            return
        """,
    ),
)
