"""Multiply in exact fp32, which tensor cores cannot do."""

from triton_mutate.grader.verdict import Hazard, Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for kernel in source.kernels:
        dots = kernel.calls("tl.dot")
        if dots and all(len(dot.node.args) >= 2 and not dot.argument("input_precision") for dot in dots):
            edits = []
            for dot in dots:
                left, right, *rest = dot.node.args
                wide = [f"{source.operand(side.value)}.to({source.tl}.float32)" for side in (left, right)]
                arguments = [*wide, *(source.of(other).rstrip(", ") for other in rest), 'input_precision="ieee"']
                edits.append(source.replace(dot.node, f"{source.of(dot.node.func)}({', '.join(arguments)})"))
            if not any(kernel.call(outer, "tl.dot") for dot in dots for outer in kernel.ancestors(dot.node)):
                yield edits


FAULT = Fault(
    sites=sites,
    kind=Kind.LAUNCH_CONFIG,
    predicts=(Reason.TOO_SLOW,),
    hazards=(Hazard.NO_TENSOR_CORES,),
    symptom="Right results, ten times slower than they could be, or more.",
    cause=(
        "Tensor cores take 16-bit operands, and already add their products up in fp32. Exact fp32 operands go "
        "through the ordinary units, and are no more precise if they were 16-bit to begin with."
    ),
    fix="Pass `tl.dot` the operands as they were loaded, and keep only the accumulator in fp32.",
    exposed_by="a benchmark",
    hints=(
        "Which part of the GPU does the multiplying?",
        "`grade fix.py --explain` shows the tensor-core instructions.",
        "The operands on line {line} need not be widened.",
    ),
    matches=(
        """
        - acc += tl.dot(a, b)
        + acc += tl.dot(a.to(tl.float32), b.to(tl.float32), input_precision="ieee")
        """,
    ),
    spares=('acc = tl.dot(a, b, input_precision="ieee")',),
)
