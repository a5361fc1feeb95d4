"""Leave the warps or the stages out of what the autotuner tries."""

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.tuning import tuners


def sites(source: Source) -> Sites:
    for tuner in tuners(source):
        for name in ("num_warps", "num_stages"):
            given = [(config, argument) for config in tuner.configs if (argument := config.argument(name))]
            if given:
                yield [edit for config, argument in given for edit in source.remove_arguments(config.node, [argument])]


FAULT = Fault(
    sites=sites,
    kind=Kind.LAUNCH_CONFIG,
    predicts=(Reason.TOO_SLOW,),
    symptom="Slower than it could be, though it is autotuned.",
    cause="Every config has the default of one option, so the best is not among them.",
    fix="Tune the warps and the stages too.",
    exposed_by="a benchmark",
    hints=(
        "The results are right.",
        "What do all the configs have in common?",
        "The configs on line {line} never vary an option.",
    ),
    seen_in="fla-org/flash-linear-attention@f73221fbfdbf",
    matches=(
        """
        - @triton.autotune([triton.Config({}, num_stages=stages) for stages in (2, 3)], key=[])
        + @triton.autotune([triton.Config({}) for stages in (2, 3)], key=[])
          @triton.jit
          def kernel(x_ptr):
              tl.store(x_ptr, 0)
        """,
    ),
    spares=("tl.store(x_ptr, 0)",),
    makes_exercises=False,
)
