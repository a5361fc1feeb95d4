"""Declare a size that varies between calls as `tl.constexpr`."""

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel in source.kernels:
        for name in roles(kernel).sizes:
            parameter = kernel.parameters[name]
            if not parameter.annotation and not parameter.default:
                yield source.append(parameter.name, f": {source.tl}.constexpr")


FAULT = Fault(
    sites=sites,
    kind=Kind.RECOMPILES,
    predicts=(Reason.RECOMPILES,),
    symptom="Right results, and a pause of a second or so on every new size.",
    cause="Each value of a `tl.constexpr` is compiled into a kernel of its own.",
    fix="Keep `tl.constexpr` for tile sides and flags. Pass sizes that vary as ordinary arguments.",
    exposed_by="sizes that vary between calls",
    hints=(
        "What makes Triton compile a kernel again?",
        "Look at which parameters are constants.",
        "The size on line {line} should not be `tl.constexpr`.",
    ),
    seen_in="linkedin/Liger-Kernel@77949e017194",
    matches=(
        """
          @triton.jit
        - def kernel(x_ptr, n, BLOCK: tl.constexpr):
        + def kernel(x_ptr, n: tl.constexpr, BLOCK: tl.constexpr):
              offs = tl.arange(0, BLOCK)
              tl.store(x_ptr + offs, 0, mask=offs < n)
        """,
    ),
    spares=("tl.store(x_ptr + tl.arange(0, BLOCK) * stride, 0)",),
)
