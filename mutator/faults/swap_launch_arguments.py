"""Pass two neighbouring sizes or strides in the wrong order."""

import itertools

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import (
    roles,
)
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for launch in source.launches:
        if launch.kernel:
            given, parameters = launch.arguments, roles(launch.kernel)
            for first, second in itertools.pairwise(launch.kernel.parameters):
                alike = any({first, second} <= {*group} for group in (parameters.sizes, parameters.strides))
                if alike and first in given and second in given and not given[second].keyword:
                    yield source.swap(given[first].value, given[second].value)


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_DIMENSION,
    predicts=MISPLACED,
    symptom="Wrong or out of bounds, although every line of the kernel is right.",
    cause="A long list of integers is passed by position, and two have changed places.",
    fix="Read the call beside the signature, or pass sizes and strides by keyword.",
    exposed_by="dimensions and strides that all differ",
    hints=(
        "The kernel is right for the arguments that it expects.",
        "Read the launch beside the kernel's signature.",
        "Two arguments near line {line} have changed places.",
    ),
    seen_in="state-spaces/mamba@3b0dde5a2065",
    matches=(
        """
          @triton.jit
          def kernel(x_ptr, stride_m, stride_n):
              tl.store(x_ptr + 2 * stride_m + 3 * stride_n, 0)
          def launch(x):
        -     kernel[(1,)](x, x.stride(0), x.stride(1))
        +     kernel[(1,)](x, x.stride(1), x.stride(0))
        """,
    ),
    spares=("kernel[(1,)](x, y)",),
)
