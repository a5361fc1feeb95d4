"""Let an fp32 `tl.dot` fall back on tf32."""

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    for _, call in source.calls("tl.dot"):
        exact = [given for given in (call.argument("input_precision", 3), call.argument("allow_tf32", 4)) if given]
        if exact and source.of(exact[0].value).strip("\"'") not in ("tf32", "True", "None"):
            yield source.remove_arguments(call.node, exact)


FAULT = Fault(
    sites=sites,
    kind=Kind.TF32,
    predicts=(Reason.IMPRECISE,),
    symptom="An fp32 product that is right to three digits instead of seven.",
    cause="By default, `tl.dot` on NVIDIA GPUs cuts fp32 inputs down to the 10 fraction bits of tf32.",
    fix='Pass `input_precision="ieee"`, or `"tf32x3"`.',
    exposed_by="fp32 inputs, with a tolerance fit for fp32",
    hints=(
        "Everything is fp32. Is everything computed in fp32?",
        "What does `tl.dot` do with fp32 inputs by default?",
        "The product on line {line} needs `input_precision`.",
    ),
    seen_in="triton-lang/triton#5895",
    matches=(
        """
        - acc = tl.dot(a, b, acc, input_precision="ieee")
        + acc = tl.dot(a, b, acc)
        """,
    ),
    spares=("acc = tl.dot(a, b, acc)",),
)
