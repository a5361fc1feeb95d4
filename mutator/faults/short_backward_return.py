"""Return one gradient fewer from `backward` than `forward` has inputs."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit


def sites(source: Source) -> Sites:
    for host in (host for host in source.hosts if host.name == "backward"):
        for returned in (node.value for node in host.find(cst.Return)):
            if isinstance(returned, cst.Tuple) and len(returned.elements) > 2:
                before, last = (element.value for element in returned.elements[-2:])
                if source.of(last) == "None":
                    yield Edit(source.span(before)[1], source.span(last)[1], "")


FAULT = Fault(
    sites=sites,
    kind=Kind.WRONG_FORMULA,
    predicts=(Reason.RUNTIME_ERROR,),
    symptom="autograd raises an error in the backward pass.",
    cause="`forward` gained a parameter, and `backward` did not gain its `None`.",
    fix="Return one value for each input.",
    exposed_by="a backward pass with every argument given",
    hints=("The forward pass works.", "Count the inputs and the gradients.", "Line {line} returns too few values."),
    seen_in="state-spaces/mamba@ddce0c133453",
    matches=(
        """
          def backward(ctx, grad):
        -     return launch(grad), None, None
        +     return launch(grad), None
        """,
    ),
    spares=(
        """
        def backward(ctx, grad):
            return launch(grad), launch(grad), launch(grad)
        """,
    ),
    makes_exercises=False,
)
