import numpy as np

from triton_mutate.seeds import (
    DENSE,
    EPSILON,
    FAR,
    STEPPED,
    Arguments,
    Case,
    Expected,
    Layout,
    Normal,
    Spec,
    Tensor,
    Values,
    case_builder,
    summation_slack,
)
from triton_mutate.seeds.families import (
    EPSILONS,
    FAR_ROWS,
    ROW_RULES,
    VECTOR_LAYOUTS,
    by_row,
    row_cases,
    row_domain,
    row_limits,
    row_sweep,
    row_timing,
)


@case_builder
def case(
    rows: int,
    columns: int,
    dtype: str = "float32",
    layout: Layout = DENSE,
    weight: Layout = DENSE,
    values: Values = Normal(),
    eps: float = 1e-5,
) -> Arguments:
    return {
        "x": Tensor((rows, columns), dtype, layout, values),
        "weight": Tensor((columns,), dtype, weight),
        "eps": eps,
    }


def cases(tile: int) -> list[Case]:
    return [*row_cases(case, tile), case(5, 37, weight=STEPPED, eps=0.1), case(4, 37, layout=FAR)]


def reference(x: np.ndarray, weight: np.ndarray, eps: float) -> Expected:
    out = x / np.sqrt((x * x).mean(1, keepdims=True) + eps) * weight
    return Expected(out, summation_slack(abs(out), x.shape[1]) + 4 * EPSILON * abs(out))


SPEC = Spec(
    launcher="launch_rms_norm",
    family="normalisation",
    contract=f"""Normalise each row by its root mean square.

`launch_rms_norm(x, weight, eps)` returns `x / sqrt(mean(x², 1) + eps) * weight` in a new tensor of `x`'s dtype, as
accurate as computing in fp32. `weight` has one element per column, the same dtype and any stride. `eps` is positive.
`x` is {ROW_RULES}. {FAR_ROWS}""",
    reference=reference,
    cases=cases,
    timing=row_timing(case),
    limits=row_limits(case, far=True),
    sweep=row_sweep(case),
    domain=row_domain(case, far=["x"], weight=VECTOR_LAYOUTS, eps=EPSILONS),
    partial_reference=by_row(reference),
    torch_equivalent=lambda torch, x, weight, eps: torch.nn.functional.rms_norm(x, weight.shape, weight, eps),
)
