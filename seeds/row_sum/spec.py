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
    return Expected(x.sum(1), summation_slack(abs(x).sum(1), terms_in_a_row(x)))


SPEC = Spec(
    launcher="launch_row_sum",
    family="reduction",
    contract=f"""Sum each row of a matrix.

`launch_row_sum(x)` returns a vector of `x`'s dtype with one sum per row, as accurate as adding in fp32.
`x` is {ROW_RULES}. Offsets stay below 2^31.""",
    reference=reference,
    cases=partial(row_cases, matrix),
    timing=row_timing(matrix),
    limits=row_limits(matrix),
    sweep=row_sweep(matrix),
    domain=row_domain(matrix),
    partial_reference=by_row(reference, reduces=True),
    sharp={"values": Sparse()},
    torch_equivalent=lambda torch, x: x.sum(1),
)
