from functools import partial

import numpy as np

from triton_mutate.seeds import (
    EPSILON,
    Expected,
    Spec,
    summation_slack,
)
from triton_mutate.seeds.families import (
    ANY_MAGNITUDE,
    ROW_RULES,
    by_row,
    matrix,
    row_cases,
    row_domain,
    row_limits,
    row_sweep,
    row_timing,
)


def reference(x: np.ndarray) -> Expected:
    top = x.max(1, keepdims=True)
    weights = np.exp(x - top)
    out = weights / weights.sum(1, keepdims=True)
    # An honest kernel may scale by log2(e) before it subtracts, which rounds the exponent at the size of x.
    exponent_error = 2 * EPSILON * (2 + abs(x) + abs(top))
    slack = out * exponent_error
    if exponent_error.max() > 0.01:  # then an element far from its rivals is still all but exactly 0 or 1
        second = np.where(x < top, x, -np.inf).max(1, keepdims=True)  # those that tie for the top get equal shares
        lead = np.where(x == top, top - second, top - x) - 2 * exponent_error
        slack = np.minimum(np.exp(np.minimum(-lead, 0)) * x.shape[1], out * exponent_error + (exponent_error > 0.5))
    return Expected(out, slack + summation_slack(out, x.shape[1]))


SPEC = Spec(
    launcher="launch_softmax",
    family="softmax",
    contract=f"""Take the softmax of each row of a matrix.

`launch_softmax(x)` returns a new matrix of `x`'s shape and dtype, as accurate as computing in fp32.
`x` is {ROW_RULES}, of any magnitude. Offsets stay below 2^31.""",
    reference=reference,
    cases=partial(row_cases, matrix, magnitude=ANY_MAGNITUDE),
    timing=row_timing(matrix),
    limits=row_limits(matrix),
    sweep=row_sweep(matrix),
    domain=row_domain(matrix, magnitude=ANY_MAGNITUDE),
    partial_reference=by_row(reference),
    torch_equivalent=lambda torch, x: torch.softmax(x, 1),
)
