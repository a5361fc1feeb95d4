from functools import partial

import numpy as np

from triton_mutate.seeds import EPSILON, Expected, Spec, summation_slack
from triton_mutate.seeds.families import ROW_RULES, matrix, row_cases, row_limits, row_sweep, row_timing


def reference(x: np.ndarray) -> Expected:
    top = x.max(1, keepdims=True)
    weights = np.exp(x - top)
    out = weights / weights.sum(1, keepdims=True)
    # An honest kernel may scale by log2(e) before it subtracts, which rounds the exponent at the size of x.
    exponent_error = 2 * EPSILON * (2 + abs(x) + abs(top))
    return Expected(out, out * exponent_error + summation_slack(out, x.shape[1]))


SPEC = Spec(
    launcher="launch_softmax",
    family="softmax",
    contract=f"""Take the softmax of each row of a matrix.

`launch_softmax(x)` returns a new matrix of `x`'s shape and dtype, as accurate as computing in fp32.
`x` is {ROW_RULES}, of any magnitude. Offsets stay below 2^31.""",
    reference=reference,
    cases=partial(row_cases, matrix),
    timing=row_timing(matrix),
    limits=row_limits(matrix),
    sweep=row_sweep(matrix),
    torch_equivalent=lambda torch, x: torch.softmax(x, 1),
)
