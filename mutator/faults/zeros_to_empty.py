"""Leave a buffer uninitialised that a kernel adds to, or only partly writes."""

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import allocations
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for _, _, name in allocations(source, "zeros"):
        yield source.replace(name, name.value.replace("zeros", "empty"))


FAULT = Fault(
    sites=sites,
    kind=Kind.UNWRITTEN_OUTPUT,
    predicts=(Reason.UNINITIALIZED,),
    symptom="Right in a fresh process, where new memory happens to be zero, and garbage later.",
    cause="`torch.empty` hands out whatever the allocator last kept there.",
    fix="Allocate with `torch.zeros` whatever is added to or only partly written.",
    exposed_by="dirty memory",
    hints=(
        "What does each buffer hold before the kernel runs?",
        "Which elements are read, added to or skipped before anything writes them?",
        "The buffer on line {line} must start at zero.",
    ),
    seen_in="ByteDance-Seed/Triton-distributed#182",
    matches=(
        """
        - out = torch.zeros(n, device=x.device)
        + out = torch.empty(n, device=x.device)
          kernel[(1,)](x, out)
        """,
    ),
    spares=(
        """
        out = torch.empty_like(x)
        kernel[(1,)](x, out)
        """,
    ),
)
