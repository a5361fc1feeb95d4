import numpy as np

from triton_mutate.seeds import (
    EPSILON,
    Expected,
    Spec,
)
from triton_mutate.seeds.families import VECTOR_RULES, Vectors, by_element

vectors = Vectors("x")


def reference(x: np.ndarray) -> Expected:
    out = np.logaddexp(0, x)
    # 1 + exp(x) is rounded to an epsilon of 1, until it is exactly 1.
    return Expected(out, np.where(x > -20, 4 * EPSILON * (1 + out), 2 * out))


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
