from functools import partial

import numpy as np

from triton_mutate.seeds import (
    Expected,
    Sparse,
    Spec,
    summation_slack,
)
from triton_mutate.seeds.families import (
    ROW_RULES,
    by_row,
    matrix,
    row_cases,
    row_domain,
    row_limits,
    row_sweep,
    row_timing,
    terms_in_a_row,
)


def reference(x: np.ndarray) -> Expected:
    # An element may be worked out from the total of a later one, so it has the slack of the whole row.
    return Expected(x.cumsum(1), summation_slack(abs(x).sum(1, keepdims=True), terms_in_a_row(x)))


SPEC = Spec(
    launcher="launch_cumsum",
    family="reduction",
    contract=f"""Take the running sum along each row of a matrix.

`launch_cumsum(x)` returns a new matrix of `x`'s shape and dtype, whose element `[i, j]` is the sum of `x[i, :j + 1]`,
as accurate as adding in fp32. `x` is {ROW_RULES}.
Offsets stay below 2^31.""",
    reference=reference,
    cases=partial(row_cases, matrix),
    timing=row_timing(matrix),
    limits=row_limits(matrix),
    sweep=row_sweep(matrix),
    domain=row_domain(matrix),
    partial_reference=by_row(reference),
    sharp={"values": Sparse()},
    torch_equivalent=lambda torch, x: x.cumsum(1),
)
