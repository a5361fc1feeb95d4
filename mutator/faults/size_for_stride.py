"""Take the length of a row for the distance between rows."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for host, call in source.host_calls(".stride"):
        axis, tensor = call.value("dim", 0), call.receiver
        # A tensor that the launcher made itself is contiguous, so there the two are equal.
        if tensor and isinstance(axis, cst.Integer) and axis.evaluated_value == 0 and host.definition(tensor) is tensor:
            uses_more = any(
                other.receiver and source.of(other.receiver) == source.of(tensor)
                for other in host.calls(".stride")
                if other is not call
            )
            if uses_more:
                yield source.replace(call.node, f"{source.of(tensor)}.shape[1]")


FAULT = Fault(
    sites=sites,
    kind=Kind.STRIDE_ASSUMPTION,
    predicts=MISPLACED,
    symptom="Right on contiguous tensors. On a slice of a wider one, each row starts a little further off.",
    cause="Rows lie one row's length apart only if nothing lies between them.",
    fix="Pass `x.stride(0)`.",
    exposed_by="a slice of a wider tensor",
    hints=(
        "Compare the strides of the failing input with its shape.",
        "Look at what the launcher passes for each stride.",
        "Line {line} passes a size for a stride.",
    ),
    seen_in="vllm-project/vllm#42739",
    matches=(
        """
        - kernel[(1,)](x, x.stride(0), x.stride(1))
        + kernel[(1,)](x, x.shape[1], x.stride(1))
        """,
    ),
    spares=(
        """
        out = torch.empty(m, n)
        kernel[(1,)](out, out.stride(0), out.stride(1))
        """,
    ),
)
