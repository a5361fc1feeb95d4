"""Autotune again for every value of a size that varies."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import roles
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.tuning import tuners


def sites(source: Source) -> Sites:
    for tuner in tuners(source):
        key = tuner.call.value("key", 1)
        if isinstance(key, cst.List) and key.elements:
            present = {getattr(element.value, "raw_value", None) for element in key.elements}
            quote = getattr(key.elements[0].value, "quote", '"')
            for name in roles(tuner.kernel).sizes:
                if name not in present:
                    yield source.append(key.elements[-1].value, f", {quote}{name}{quote}")


FAULT = Fault(
    sites=sites,
    kind=Kind.RETUNES,
    predicts=(Reason.RECOMPILES,),
    symptom="Right results, and a long pause on every new size.",
    cause="The autotuner times every config again whenever a value in its key is new.",
    fix="Key on what is fixed for a model, or on a coarse bucket of the size.",
    exposed_by="sizes that vary between calls",
    hints=(
        "The kernel is compiled often enough. What else happens on a first call?",
        "Look at what makes the autotuner start again.",
        "The key on line {line} holds a size that changes with every call.",
    ),
    seen_in="facebookresearch/xformers#1037",
    matches=(
        """
        - @triton.autotune(CONFIGS, key=["width"])
        + @triton.autotune(CONFIGS, key=["width", "n"])
          @triton.jit
          def kernel(x_ptr, n, width):
              for i in range(n):
                  tl.store(x_ptr + i, width)
        """,
    ),
    spares=(
        """
        for i in range(n):
            tl.store(x_ptr + i, 0)
        """,
    ),
)
