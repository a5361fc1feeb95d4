"""Remove the decorator, or the call before a launcher, that makes tensors contiguous."""

import libcst as cst

from triton_mutate.mutator.fault import MISPLACED, Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit


def sites(source: Source) -> Sites:
    for host in source.hosts:
        for decorator in host.node.decorators:
            called = decorator.decorator.func if isinstance(decorator.decorator, cst.Call) else decorator.decorator
            if any(word in source.resolve(called).rpartition(".")[2] for word in ("contiguous", "input_guard")):
                yield Edit(*source.lines_span(decorator), "")
        for call in host.calls(".contiguous") if host not in source.launchers else ():
            if call.receiver:
                yield source.replace(call.node, source.of(call.receiver))


FAULT = Fault(
    sites=sites,
    kind=Kind.MISSING_CONTIGUOUS,
    predicts=MISPLACED,
    symptom="Wrong for a transposed or sliced input, or for the gradient of a `sum`.",
    cause="The kernels assume dense tensors, and this way in does not make them so.",
    fix="Make every tensor contiguous on each way in, backward too.",
    exposed_by="a transposed or sliced input or gradient",
    hints=(
        "Fresh tensors work.",
        "Which way in does not prepare its tensors?",
        "The function at line {line} passes on any layout.",
    ),
    seen_in="fla-org/flash-linear-attention@f5347537de1f",
    matches=(
        """
        - @input_guard
          def forward(ctx, x):
              return launch(x)
        """,
    ),
    spares=(
        """
        @torch.compiler.disable
        def forward(ctx, x):
            return launch(x)
        """,
    ),
    makes_exercises=False,
)
