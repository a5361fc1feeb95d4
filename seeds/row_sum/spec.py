from functools import partial

import numpy as np

from triton_mutate.seeds import Expected, Spec, summation_slack
from triton_mutate.seeds.families import ROW_RULES, matrix, row_cases, row_limits, row_sweep, row_timing


def reference(x: np.ndarray) -> Expected:
    return Expected(x.sum(1), summation_slack(abs(x).sum(1), x.shape[1]))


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
    torch_equivalent=lambda torch, x: x.sum(1),
)
