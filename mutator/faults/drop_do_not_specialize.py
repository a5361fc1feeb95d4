"""Let Triton specialise on an integer that changes with every call."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.function import CallSite
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel in source.kernels:
        for decorator in kernel.node.decorators:
            call = decorator.decorator
            if isinstance(call, cst.Call) and (exempt := CallSite(call, "").argument("do_not_specialize")):
                yield (
                    source.remove_arguments(call, [exempt])
                    if len(call.args) > 1
                    else source.replace(call, source.of(call.func))
                )


FAULT = Fault(
    sites=sites,
    kind=Kind.RECOMPILES,
    predicts=(Reason.RECOMPILES,),
    symptom="Right results, and now and then a pause to compile, long after start-up.",
    cause=(
        "Triton compiles apart for an integer argument that is 1, that is a multiple of 16, or that is neither. A"
        " seed or a step count gains nothing from that."
    ),
    fix="Name the argument in `triton.jit(do_not_specialize=[...])`.",
    exposed_by="an integer argument that varies between calls",
    hints=(
        "No constant changes. What else does Triton specialise on?",
        "One integer is sometimes 1 and sometimes a multiple of 16, to no purpose.",
        "The decorator on line {line} needs `do_not_specialize`.",
    ),
    seen_in="Dao-AILab/flash-attention@f692b98d8058",
    matches=(
        """
        - @triton.jit(do_not_specialize=["seed"])
        + @triton.jit
          def kernel(x_ptr, seed):
              tl.store(x_ptr, seed)
        """,
    ),
    spares=("tl.store(x_ptr, seed)",),
)
