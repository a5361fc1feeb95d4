import numpy as np

from triton_mutate.seeds import (
    EPSILON,
    Expected,
    Spec,
)
from triton_mutate.seeds.families import ANY_MAGNITUDE, VECTOR_RULES, Vectors, by_element

vectors = Vectors("x", magnitude=ANY_MAGNITUDE)


def reference(x: np.ndarray) -> Expected:
    out = np.logaddexp(0, x)
    return Expected(out, 4 * EPSILON * (1 + out))


SPEC = Spec(
    launcher="launch_softplus",
    family="elementwise",
    contract=f"""Apply softplus to a vector.

`launch_softplus(x)` returns `log(1 + exp(x))` in a new tensor of the same dtype, as accurate as computing in fp32.
`x` is {VECTOR_RULES}, of any magnitude.""",
    reference=reference,
    cases=vectors.cases,
    timing=vectors.timing,
    limits=vectors.limits,
    sweep=vectors.sweep,
    domain=vectors.domain,
    partial_reference=by_element(reference),
    torch_equivalent=lambda torch, x: torch.nn.functional.softplus(x),
)
