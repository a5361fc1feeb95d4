"""Ask for more pipeline stages than fit in shared memory."""

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.tuning import tuners


def sites(source: Source) -> Sites:
    tuned = {tuner.kernel: tuner for tuner in tuners(source)}
    for kernel in (kernel for kernel in source.kernels if kernel.calls("tl.dot")):
        calls = tuned[kernel].configs if kernel in tuned else [launch.call for launch in source.launches_of(kernel)]
        stages = [call.value("num_stages") for call in calls]
        if stages and all(stages):  # or the autotuner would fall back on the config that still fits
            yield [source.replace(count, "16") for count in stages if count]


FAULT = Fault(
    sites=sites,
    kind=Kind.RESOURCE_LIMIT,
    predicts=(Reason.COMPILE_ERROR,),
    symptom="`OutOfResources: shared memory` at launch, perhaps only on aligned shapes or on a smaller GPU.",
    cause=("Each stage holds its own copy of the tiles of a `tl.dot`, so shared memory is about stages × tile bytes."),
    fix="Use fewer stages or smaller tiles, and keep one modest config in every autotune list.",
    exposed_by="aligned shapes, on the GPU with the least shared memory",
    hints=(
        "The kernel's code is right. What does it ask of the GPU?",
        "Work out the shared memory that the tiles take.",
        "`num_stages` from line {line} on is too large.",
    ),
    seen_in="vllm-project/vllm#17744",
    matches=(
        """
          @triton.jit
          def kernel(a, b):
              tl.dot(a, b)
          def launch(a, b):
        -     kernel[(1,)](a, b, num_stages=3)
        +     kernel[(1,)](a, b, num_stages=16)
        """,
    ),
    spares=("kernel[(1,)](x, num_stages=3)",),
)
