"""Let the autotuner's trial runs leave their results behind."""

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.tuning import tuners


def sites(source: Source) -> Sites:
    for tuner in tuners(source):
        for name in ("reset_to_zero", "restore_value"):
            if argument := tuner.call.argument(name):
                yield source.remove_arguments(tuner.call.node, [argument])


FAULT = Fault(
    sites=sites,
    kind=Kind.AUTOTUNE_SIDE_EFFECT,
    predicts=(Reason.WRONG_VALUES,),
    symptom="Far too large on the first call for each shape, and right on the second.",
    cause=(
        "The autotuner runs the kernel many times on the real arguments. A kernel that adds to its output adds "
        "each time."
    ),
    fix="Name the output in `reset_to_zero`, or in `restore_value` if it does not start at zero.",
    exposed_by="the first call with each autotune key",
    hints=(
        "Call it twice. Which result is right?",
        "How many times does the kernel run during the first call?",
        "The autotuner near line {line} must reset the output between trials.",
    ),
    seen_in="triton-lang/triton#4217",
    matches=(
        """
        - @triton.autotune(CONFIGS, key=["n"], reset_to_zero=["out_ptr"])
        + @triton.autotune(CONFIGS, key=["n"])
          @triton.jit
          def kernel(out_ptr, n):
              tl.atomic_add(out_ptr, n)
        """,
    ),
    spares=("tl.atomic_add(out_ptr, n)",),
)
