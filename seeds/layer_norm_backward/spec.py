import numpy as np

from triton_mutate.seeds import (
    BROADCAST,
    DENSE,
    MAX_OFFSET,
    SHIFTED,
    SLICED,
    STEPPED,
    TRANSPOSED,
    Arguments,
    Case,
    Domain,
    Expected,
    Host,
    Layout,
    Normal,
    Spec,
    Tensor,
    Values,
    case_builder,
    summation_slack,
)
from triton_mutate.seeds.families import FLOATS, LAYOUTS, VALUES, row_sweep


@case_builder
def case(
    rows: int,
    columns: int,
    dtype: str = "float32",
    dy: Layout = DENSE,
    x: Layout = DENSE,
    values: Values = Normal(),
    spread: float = 1.0,
    vectors: Layout = DENSE,
) -> Arguments:
    return {
        "dy": Tensor((rows, columns), dtype, dy, values),
        "x": Tensor((rows, columns), dtype, x, Normal(0, spread)),
        "weight": Tensor((columns,), dtype, vectors),
        "mean": Tensor((rows,), "float32", vectors, Normal(0, spread)),
        "rstd": Tensor((rows,), "float32", vectors, Normal(1 / spread, 0.1 / spread)),
    }


def cases(tile: int) -> list[Case]:
    return [
        case(7, 37),
        case(1, 1),
        case(1, 50),
        case(19, 1),
        case(35, 48, dtype="float16"),
        case(16, 256, dtype="bfloat16"),
        case(5, 45, dy=TRANSPOSED, x=SLICED),
        case(6, 61, dy=BROADCAST, x=STEPPED),
        case(9, 200, dtype="bfloat16", values=Normal(0, 1e6)),
        case(3, min(2 * tile + 7, 8187), dtype="float16"),
        case(2, 8192),
        case(531, 70, dtype="float16"),
    ]


def reference(
    dy: np.ndarray, x: np.ndarray, weight: np.ndarray, mean: np.ndarray, rstd: np.ndarray
) -> tuple[Expected, ...]:
    rows, columns = x.shape
    mean, rstd = mean[:, None], rstd[:, None]
    x_hat, scaled = (x - mean) * rstd, weight * dy
    dx = (scaled - x_hat * (x_hat * scaled).mean(1, keepdims=True) - scaled.mean(1, keepdims=True)) * rstd
    reach = (abs(x) + abs(mean)) * rstd  # of x_hat, before its subtraction cancels
    terms = abs(scaled) + reach * (reach * abs(scaled)).mean(1, keepdims=True) + abs(scaled).mean(1, keepdims=True)
    return (
        Expected(dx, 2 * summation_slack(terms * rstd, columns)),
        Expected((dy * x_hat).sum(0), 2 * summation_slack((abs(dy) * reach).sum(0), rows)),
        Expected(dy.sum(0), summation_slack(abs(dy).sum(0), rows)),
    )


SPEC = Spec(
    launcher="launch_layer_norm_backward",
    family="normalisation",
    contract="""Compute the gradients of layer normalisation.

`launch_layer_norm_backward(dy, x, weight, mean, rstd)` returns `(dx, dweight, dbias)` in `x`'s dtype, as accurate as
computing in fp32. With `x_hat = (x - mean) * rstd` and `g = weight * dy`:

    dx      = (g - x_hat * mean(x_hat * g, 1) - mean(g, 1)) * rstd
    dweight = sum(dy * x_hat, 0)
    dbias   = sum(dy, 0)

`dy` and `x` have one 2-D shape, with 1 to 8,192 columns, any strides and offsets below 2^31; both are finite fp32, fp16
or bf16. `weight` has their dtype and one element per column; `mean` and `rstd` are fp32, with one per row. Those three
are contiguous.""",
    reference=reference,
    cases=cases,
    timing=[case(16384, 1024, dtype="float16"), case(8192, 4096, dtype="bfloat16"), case(4096, 4096)],
    limits=[case(2**20 + 3, 37), case(2**16 + 1, 8192)],
    sweep=row_sweep(case),
    host=Host.COPY | Host.SUM,
    domain=Domain(
        case,
        [MAX_OFFSET, 8192],
        {
            "dtype": FLOATS,
            "dy": LAYOUTS,
            "x": LAYOUTS,
            "values": VALUES,
            "spread": (1, 1e-7, 1e3),
            "vectors": (DENSE, SHIFTED),
        },
        fixed=["rstd"],
    ),
    torch_equivalent=lambda torch, dy, x, weight, mean, rstd: torch.ops.aten.native_layer_norm_backward(
        dy, x, weight.shape, mean[:, None], rstd[:, None], weight, weight, [True] * 3
    ),
)
