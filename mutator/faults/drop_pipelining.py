"""Give a loop of products one stage, so that it never loads ahead."""

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.function import CallSite
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit
from triton_mutate.mutator.syntax.tuning import tuners


def sites(source: Source) -> Sites:
    configs = {tuner.kernel: tuner.configs for tuner in tuners(source)}
    for kernel in source.kernels:
        calls = configs.get(kernel, [launch.call for launch in source.launches_of(kernel)])
        if calls and kernel.calls("tl.dot"):
            yield [_one_stage(source, call) for call in calls]


def _one_stage(source: Source, call: CallSite) -> Edit:
    stages = call.value("num_stages")
    return source.replace(stages, "1") if stages else source.add_arguments(call.node, ["num_stages=1"])


FAULT = Fault(
    sites=sites,
    kind=Kind.LAUNCH_CONFIG,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.NO_PIPELINING,),
    symptom="Right results, with the tensor cores idle for much of the time.",
    cause="With one stage, each trip asks for its tiles and then waits for them.",
    fix="Use 3 to 5 stages, so that the next tiles load while this one is multiplied.",
    exposed_by="a benchmark",
    hints=(
        "The tiles are of a good size. What does a program do while they load?",
        "`grade fix.py --explain` shows the stages.",
        "`num_stages` on line {line} turns pipelining off.",
    ),
    matches=(
        """
          @triton.jit
          def kernel(a, b):
              tl.dot(a, b)
          def launch(a, b):
        -     kernel[(1,)](a, b)
        +     kernel[(1,)](a, b, num_stages=1)
        """,
        """
        - @triton.autotune([triton.Config({}, num_stages=3)], key=[])
        + @triton.autotune([triton.Config({}, num_stages=1)], key=[])
          @triton.jit
          def kernel(a, b):
              tl.dot(a, b)
        """,
    ),
    spares=("kernel[(1,)](x)",),
)
