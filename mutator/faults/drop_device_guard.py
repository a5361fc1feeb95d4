"""Launch on the current GPU, and not on the one that holds the tensors."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit


def sites(source: Source) -> Sites:
    for host in source.launchers:
        for node in host.find(cst.With):
            call = host.call(node.items[0].item) if len(node.items) == 1 else None
            if call and call.name.endswith(".device") and isinstance(node.body, cst.IndentedBlock):
                yield Edit(*source.lines_span(node), source.dedented(node.body, node))


FAULT = Fault(
    sites=sites,
    kind=Kind.LAUNCH_CONFIG,
    predicts=(Reason.RUNTIME_ERROR,),
    symptom="A pointer that cannot be accessed, only for tensors on a second GPU.",
    cause="Triton launches on the current device, wherever its arguments are.",
    fix="Launch under `torch.cuda.device(x.device)`.",
    exposed_by="tensors on a GPU that is not the current one",
    hints=("The first GPU works.", "Which device is current?", "The launch on line {line} needs a device guard."),
    seen_in="Dao-AILab/flash-attention@9795159082f6",
    matches=(
        """
        - with torch.cuda.device(x.device):
        -     kernel[(1,)](x)
        + kernel[(1,)](x)
        """,
    ),
    spares=(
        """
        with torch.no_grad():
            kernel[(1,)](x)
        """,
    ),
    makes_exercises=False,
    needs_two_gpus=True,
)
