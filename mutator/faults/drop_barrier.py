"""Remove a barrier between a program's warps."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel, call in source.calls("tl.debug_barrier"):
        if isinstance(statement := kernel.parents[call.node], cst.Expr):
            yield kernel.remove_statement(statement)


FAULT = Fault(
    sites=sites,
    kind=Kind.RACE,
    predicts=(Reason.RACE,),
    symptom="Rare wrong results, with more than one warp.",
    cause=(
        "The warps of a program do not run in step. One can read, or before Triton 3.9 release a lock, while "
        "another is still storing."
    ),
    fix="Call `tl.debug_barrier()` after the stores.",
    exposed_by="tiles wider than a warp, and many runs or a check for races",
    hints=(
        "The lock or the order looks right. Who exactly runs each statement?",
        "A program is several warps. Which of them has finished storing?",
        "A barrier is missing near line {line}.",
    ),
    seen_in="meta-pytorch/tritonbench#1266",
    matches=(
        """
          tl.store(sum_ptr + offs, total)
        - tl.debug_barrier()
          tl.atomic_xchg(lock_ptr, 0)
        """,
    ),
    spares=("tl.store(sum_ptr + offs, total)",),
)
