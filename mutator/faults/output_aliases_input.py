"""Write the result over an input."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.function import CallSite, Function
from triton_mutate.mutator.syntax.roles import allocations
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for host, call, _ in allocations(source, "empty", "zeros"):
        dtype = call.value("dtype")
        if call.name.endswith("_like") and not dtype and call.node.args:
            yield source.replace(call.node, source.of(call.node.args[0].value))
        elif (
            "empty" in call.name
            and isinstance(dtype, cst.Attribute)
            and source.of(dtype.value) in host.parameters
            and _has_shape_of(host, call, source.of(dtype.value))
        ):
            yield source.replace(call.node, source.of(dtype.value))


def _has_shape_of(host: Function, allocation: CallSite, tensor: str) -> bool:
    shape, text = allocation.value("size", 0), host.source.of
    if isinstance(shape, cst.Tuple):  # as in `rows, cols = x.shape`
        unpacked = (assignment for assignment in host.find(cst.Assign) if text(assignment.value) == f"{tensor}.shape")
        return any(text(assignment.targets[0].target) == text(shape).strip("()") for assignment in unpacked)
    if not isinstance(shape, cst.Name):
        return shape is not None and text(shape) == f"{tensor}.shape"
    return text(host.definition(shape)) == f"{tensor}.numel()"


FAULT = Fault(
    sites=sites,
    kind=Kind.INPUT_OVERWRITTEN,
    predicts=(Reason.INPUT_MODIFIED,),
    symptom="The result is right, and whatever uses the input afterwards is wrong.",
    cause="Assigning a tensor to another name does not copy it.",
    fix="Allocate a new tensor for the result.",
    exposed_by="a check of the inputs after the call",
    hints=(
        "Look at the inputs after the call.",
        "Where does the output's memory come from?",
        "Line {line} should allocate a new tensor.",
    ),
    seen_in="linkedin/Liger-Kernel@563e5e53537f",
    matches=(
        """
        - out = torch.empty_like(x)
        + out = x
          kernel[(1,)](x, out)
        """,
    ),
    spares=(
        """
        out = torch.empty(len(x), dtype=x.dtype)
        kernel[(1,)](x, out)
        """,
    ),
)
