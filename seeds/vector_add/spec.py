import numpy as np

from triton_mutate.seeds import (
    Expected,
    Spec,
)
from triton_mutate.seeds.families import VECTOR_RULES, Vectors, by_element

vectors = Vectors("x", "y")


def reference(x: np.ndarray, y: np.ndarray) -> Expected:
    return Expected(x + y, slack=0)


SPEC = Spec(
    launcher="launch_add",
    family="elementwise",
    contract=f"""Add two vectors.

`launch_add(x, y)` returns `x + y` in a new tensor of their dtype.
`x` and `y` have one length and dtype. Each is {VECTOR_RULES}.""",
    reference=reference,
    cases=vectors.cases,
    timing=vectors.timing,
    limits=vectors.limits,
    sweep=vectors.sweep,
    domain=vectors.domain,
    partial_reference=by_element(reference),
    torch_equivalent=lambda torch, x, y: x + y,
)
