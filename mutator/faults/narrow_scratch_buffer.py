"""Keep partial results in a half-precision buffer."""

import libcst as cst

from triton_mutate.mutator.fault import MISCOMPUTED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import allocations
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for host, call, _ in allocations(source, "empty", "zeros"):
        dtype = call.value("dtype")
        returned = [
            element.value
            for statement in host.find(cst.Return)
            for element in getattr(statement.value, "elements", [statement])
        ]
        is_result = any(value and host.definition(value) is call.node for value in returned)
        if (
            dtype
            and source.resolve(dtype) in ("torch.float32", "torch.float")
            and isinstance(dtype, cst.Attribute)
            and not is_result
        ):
            yield source.replace(dtype.attr, "float16")


FAULT = Fault(
    sites=sites,
    kind=Kind.LOW_PRECISION,
    predicts=MISCOMPUTED,
    symptom="Nearly right, although the kernel accumulates in fp32. Large values overflow.",
    cause=("A store rounds to the dtype of its buffer, so each partial result is rounded before they are combined."),
    fix="Allocate scratch buffers as `torch.float32`, and cast at the very end.",
    exposed_by="several partial results, with a tolerance near the output's rounding",
    hints=(
        "The kernel's arithmetic is in fp32. Where else can a value be rounded?",
        "Look at the buffers that the launcher allocates.",
        "The buffer on line {line} should be fp32.",
    ),
    seen_in="ModelTC/lightllm@b5815a48ffea",
    matches=(
        """
        - parts = torch.zeros(n, dtype=torch.float32)
        + parts = torch.zeros(n, dtype=torch.float16)
          kernel[(1,)](x, parts)
        """,
    ),
    spares=(
        """
        locks = torch.zeros(n, dtype=torch.int32)
        kernel[(1,)](locks)
        """,
    ),
)
