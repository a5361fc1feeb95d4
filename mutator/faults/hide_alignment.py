"""Keep the compiler from seeing that the sizes are multiples of 16."""

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel in filter(source.launches_of, source.kernels):
        sizes = ", ".join(f'"{name}"' for name in roles(kernel).sizes if not kernel.is_constexpr(name))
        for line in kernel.node.decorators:
            if sizes and source.resolve(line.decorator) == "triton.jit":
                yield source.append(line.decorator, f"(do_not_specialize=[{sizes}])")


FAULT = Fault(
    sites=sites,
    kind=Kind.ACCESS_PATTERN,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.NOT_VECTORISED,),
    symptom="Right results, but slow, most of all in 16-bit dtypes.",
    cause=(
        "A thread loads 16 bytes at once only if the compiler knows that the address is aligned and that the mask"
        " is the same for all of them. It learns both by specializing on sizes that are multiples of 16."
    ),
    fix="Let Triton specialize on the sizes: that makes only two versions of the kernel for each.",
    exposed_by="a benchmark",
    hints=(
        "The code does the least that it could. What does the compiler know of it?",
        "`grade fix.py --explain` shows how wide the loads are.",
        "Line {line} hides the sizes' alignment from the compiler.",
    ),
    matches=(
        """
        - @triton.jit
        + @triton.jit(do_not_specialize=["n"])
          def kernel(x_ptr, n, BLOCK: tl.constexpr):
              offs = tl.arange(0, BLOCK)
              tl.store(x_ptr + offs, 0, mask=offs < n)
          def launch(x, n):
              kernel[(1,)](x, n, BLOCK=64)
        """,
    ),
    spares=("tl.store(x_ptr, 0)",),
)
