"""Address one tensor with the stride of another."""

import itertools

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for host in source.launchers:
        by_axis: dict[str, list[cst.BaseExpression]] = {}
        for call in host.calls(".stride"):
            if call.receiver and (axis := call.value("dim", 0)):
                by_axis.setdefault(source.of(axis), []).append(call.receiver)
        for tensors in by_axis.values():
            for first, second in itertools.pairwise(tensors):
                yield source.replace(second, source.of(first))


FAULT = Fault(
    sites=sites,
    kind=Kind.STRIDE_ASSUMPTION,
    predicts=MISPLACED,
    symptom="Right while all the tensors have one layout.",
    cause=(
        "Tensors of one shape can have different strides. An output is usually contiguous even when its input is not."
    ),
    fix="Give each tensor its own strides.",
    exposed_by="a different layout for each argument",
    hints=(
        "Compare the strides of the tensors in the failing case.",
        "Does each tensor get its own strides?",
        "Line {line} passes another tensor's stride.",
    ),
    seen_in="fla-org/flash-linear-attention@6d80721f74bf",
    matches=(
        """
        - kernel[(1,)](x, out, x.stride(0), out.stride(0))
        + kernel[(1,)](x, out, x.stride(0), x.stride(0))
        """,
    ),
    spares=("kernel[(1,)](x, x.stride(0), x.stride(1))",),
)
