import numpy as np

from triton_mutate.seeds import (
    Expected,
    Spec,
)
from triton_mutate.seeds.families import VECTOR_RULES, Vectors, by_element

vectors = Vectors("x")


def reference(x: np.ndarray) -> Expected:
    return Expected(x.clip(min=0), slack=0)


SPEC = Spec(
    launcher="launch_relu",
    family="elementwise",
    contract=f"""Replace the negative elements of a vector by zero.

`launch_relu(x)` returns `max(x, 0)` in a new tensor of the same dtype.
`x` is {VECTOR_RULES}.""",
    reference=reference,
    cases=vectors.cases,
    timing=vectors.timing,
    limits=vectors.limits,
    sweep=vectors.sweep,
    domain=vectors.domain,
    partial_reference=by_element(reference),
    torch_equivalent=lambda torch, x: torch.relu(x),
)
