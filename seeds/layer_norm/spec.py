import numpy as np

from triton_mutate.seeds import (
    DENSE,
    EPSILON,
    STEPPED,
    Arguments,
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
    bias: Layout = DENSE,
    values: Values = Normal(),
    eps: float = 1e-5,
) -> Arguments:
    return {
        "x": Tensor((rows, columns), dtype, layout, values),
        "weight": Tensor((columns,), dtype, weight),
        "bias": Tensor((columns,), dtype, bias),
        "eps": eps,
    }


def reference(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, eps: float) -> Expected:
    scale = weight / np.sqrt(x.var(1, keepdims=True) + eps)
    scaled = (x - x.mean(1, keepdims=True)) * scale
    # The mean's error is in proportion to x, not to its spread.
    magnitude = abs(x).mean(1, keepdims=True) * abs(scale) + abs(scaled)
    return Expected(scaled + bias, summation_slack(magnitude, x.shape[1]) + 4 * EPSILON * (abs(scaled) + abs(bias)))


SPEC = Spec(
    launcher="launch_layer_norm",
    family="normalisation",
    contract=f"""Normalise each row to zero mean and unit variance.

`launch_layer_norm(x, weight, bias, eps)` returns `(x - mean) / sqrt(variance + eps) * weight + bias` in a new tensor
of `x`'s dtype, with the biased variance. It is as accurate as computing in fp32, even where the mean is far larger than
the spread. `weight` and `bias` have one element per column, the same dtype and any stride. `eps` is positive.
`x` is {ROW_RULES}. Offsets stay below 2^31.""",
    reference=reference,
    cases=lambda tile: [*row_cases(case, tile), case(5, 37, weight=STEPPED, bias=STEPPED, eps=0.1)],
    timing=row_timing(case),
    limits=row_limits(case),
    sweep=row_sweep(case),
    domain=row_domain(case, weight=VECTOR_LAYOUTS, bias=VECTOR_LAYOUTS, eps=EPSILONS),
    partial_reference=by_row(reference),
    torch_equivalent=lambda torch, x, weight, bias, eps: torch.nn.functional.layer_norm(
        x, bias.shape, weight, bias, eps
    ),
)
