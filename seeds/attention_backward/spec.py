from typing import Any

import ml_dtypes
import numpy as np

from triton_mutate.seeds import (
    BROADCAST,
    DENSE,
    EPSILON,
    MAX_OFFSET,
    SHIFTED,
    SLICED,
    STEPPED,
    STRETCH,
    Arguments,
    Case,
    Domain,
    Expected,
    Layout,
    Magnitudes,
    Normal,
    PartialReference,
    Spec,
    Tensor,
    Values,
    case_builder,
    summation_slack,
)
from triton_mutate.seeds.attention import DIMS, TOKENS_FIRST
from triton_mutate.seeds.families import HALVES, LAYOUTS, SWEEP, VALUES


def slopes(shape: tuple[int, ...]) -> np.ndarray:
    """Whole numbers that bf16 holds, rising along a sequence."""
    return np.minimum(np.arange(shape[2]), 400) - 200.0


def rising_keys(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return np.where(np.arange(shape[3]) == 0, slopes(shape)[:, None], rng.standard_normal(shape))


@case_builder
def case(
    batch: int,
    heads: int,
    length: int,
    dim: int = 16,
    dtype: str = "float16",
    dout: Layout = DENSE,
    q: Layout = DENSE,
    k: Layout = DENSE,
    v: Layout = DENSE,
    saved: Layout = DENSE,
    gradients: Values = Normal(),
    values: Values = Normal(),
    rising: int = 0,
    alike: bool = False,
) -> Arguments:
    """With `rising`, scores are far from zero, and those of later keys would overflow if they were not left out.

    With `alike`, the terms of every sum have one sign, which shows an accumulator of few bits.
    """

    def aimed_queries(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return np.where(np.arange(dim) == 0, rising, rng.standard_normal(shape))

    def rising_sums(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rising * dim**-0.5 * slopes(shape) + rng.uniform(1, 3, shape)

    shape, usual = (batch, heads, length, dim), Normal(0.25, 0.05) if alike else Normal()
    return {
        "dout": Tensor(shape, dtype, dout, Normal(1, 0.1) if alike else gradients),
        "q": Tensor(shape, dtype, q, aimed_queries if rising else usual),
        "k": Tensor(shape, dtype, k, rising_keys if rising else usual),
        "v": Tensor(shape, dtype, v, usual if alike else values),
        "out": Tensor(shape, dtype, saved, Normal(0, 0.05) if alike else values),
        "lse": Tensor(shape[:3], "float32", saved, rising_sums if rising else Normal(4, 0.5)),
    }


def cases(tile: int) -> list[Case]:
    tile = min(tile, 128)
    return [
        case(2, 1, 19),
        case(1, 1, 1),
        case(2, 3, 21, dout=TOKENS_FIRST, q=SLICED, k=STEPPED, v=TOKENS_FIRST),
        case(1, 2, 2 * tile + 9),
        case(2, 2, 13, dout=BROADCAST, q=TOKENS_FIRST),
        case(2, 1, 48, dim=64),
        case(1, 2, tile, dim=128, dtype="bfloat16"),
        case(1, 1, tile + 21, rising=16),
        case(1, 1, 19, rising=256),  # scores below a likely stand-in for -inf
        case(1, 2, 37, dtype="bfloat16", gradients=Normal(0, 1e6)),
        case(1, 2, 37, dim=32, gradients=Normal(3, 0.1), values=Normal(30, 0.1)),  # `dout @ v.T - delta` cancels
        case(1, 1, 1100, alike=True),
    ]


def product(left: np.ndarray, error: np.ndarray, right: np.ndarray, dtype: str) -> Expected:
    """`left` has an error already, and may then be rounded to `dtype`. The errors of many terms mostly cancel."""
    info, size = ml_dtypes.finfo(np.dtype(dtype)), abs(left)
    error = error + float(info.eps) / 2 * np.where(size > 0, size.clip(min=float(info.tiny)), 0)
    slack = np.minimum(error @ abs(right), 3 * np.sqrt(error**2 @ right**2))
    slack += summation_slack(size @ abs(right), left.shape[-1])
    overflows = ~(size + error < float(info.max)).all(-1, keepdims=True)
    return Expected(np.where(overflows, 0, left @ right), np.where(overflows, np.inf, slack))


def gradients_of(
    dout: np.ndarray, q: np.ndarray, k: np.ndarray, v: np.ndarray, out: np.ndarray, lse: np.ndarray, dtype: str
) -> tuple[Expected, ...]:
    """The queries are the last of their sequence."""
    scale, lse = q.shape[-1] ** -0.5, lse[..., None]
    visible = np.tri(q.shape[-2], k.shape[-2], k.shape[-2] - q.shape[-2], dtype=bool)
    products = q @ k.mT
    p = np.exp(np.where(visible, products * scale - lse, -np.inf))
    # Rounding the scaled queries, the scaled keys or the scores moves each score by about this much.
    wobble = (
        float(ml_dtypes.finfo(np.dtype(dtype)).eps) / 2 * scale * np.maximum(np.sqrt(q**2 @ (k**2).mT), abs(products))
    )
    p_error = p * np.expm1(wobble + 8 * EPSILON * (abs(lse) + 8))
    change = dout @ v.mT - (dout * out).sum(-1, keepdims=True)
    terms = abs(dout) @ abs(v).mT + abs(dout * out).sum(-1, keepdims=True)
    ds, ds_error = p * change, p_error * abs(change) + p * summation_slack(terms, q.shape[-1])
    ds_error += (dtype == "float16") * 2.0**-25 / scale * visible  # it may be scaled first, and then be denormal
    return (
        product(ds, ds_error, k * scale, dtype),
        product(ds.mT, ds_error.mT, q * scale, dtype),
        product(p.mT, p_error.mT, dout, dtype),
    )


def reference(*tensors: np.ndarray, case: Case) -> tuple[Expected, ...]:
    dout, q, k, v, out, lse = tensors
    return gradients_of(dout, q, k, v, out, lse, case.tensors["q"].dtype)


def line(index: tuple[Any, ...], dout: Any, q: Any, k: Any, v: Any, out: Any, lse: Any) -> Expected:
    sequence, head, position, columns = index
    row, seen = (sequence, head, [position]), (sequence, head, slice(position + 1))
    return gradients_of(dout[row], q[row], k[seen], v[seen], out[row], lse[row], q.view.dtype)[0][0, columns]


def in_torch(torch: Any, dout: Any, q: Any, k: Any, v: Any, out: Any, lse: Any) -> Any:
    unused, length = torch.empty(2, dtype=torch.uint64, device=q.device), q.shape[2]
    return torch.ops.aten._scaled_dot_product_flash_attention_backward(
        dout, q, k, v, out, lse, None, None, length, length, 0.0, True, unused, unused
    )


SPEC = Spec(
    launcher="launch_attention_backward",
    family="attention",
    contract="""Compute the gradients of causal attention.

`launch_attention_backward(dout, q, k, v, out, lse)` returns `(dq, dk, dv)` in new tensors like `q`. `out` and `lse` are
what the forward pass saved: its result, and the natural log-sum-exp of each row of scores. Use them as they are given.
For each head, with `p[i, j]` zero where `j > i`:

    p  = exp(q @ k.T / sqrt(D) - lse[:, None])
    ds = p * (dout @ v.T - sum(dout * out, 1)[:, None])
    dq = ds @ k / sqrt(D),  dk = ds.T @ q / sqrt(D),  dv = p.T @ dout

Sums are as accurate as fp32. `p`, `ds` and one of the scaled `q`, the scaled `k` and the scores may be rounded to the
inputs' dtype.
`lse` is fp32 (batch, heads, length). The others are (batch, heads, length, D), all finite fp16 or all bf16, where D is
16, 32, 64 or 128. `out` and `lse` are contiguous, and the others have any strides. Offsets stay below 2^31.""",
    reference=reference,
    reference_takes_case=True,
    cases=cases,
    timing=[case(4, 16, 2048, dim=128, dtype="bfloat16"), case(8, 16, 1024, dim=64)],
    limits=[case(1, 8, 2**17, dim=128, dtype="bfloat16"), case(2**16 + 1, 1, 3)],
    sweep=[case(2, 2, n, dim=64) for n in SWEEP],
    domain=Domain(
        case,
        [MAX_OFFSET] * 3,
        {
            "dim": DIMS,
            "dtype": HALVES,
            **dict.fromkeys(("dout", "q", "k", "v"), (*(one for one in LAYOUTS if not one.overlaps), TOKENS_FIRST)),
            "saved": (DENSE, SHIFTED),
            "gradients": VALUES[:5],
            "values": VALUES[:5],
        },
        magnitude=300,
        fixed=["q", "k", "lse"],
        stretch=[STRETCH, 257, 2**13 + 1],
        allows=lambda batch, heads, length: batch <= 2**22,
        extra_work=lambda batch, heads, length: 3 * batch * heads * length**2,
    ),
    partial_reference=PartialReference(lambda dout, *others: dout.shape, line),
    sharp={"gradients": Magnitudes(0.01, 30, by_row=True), "alike": False},  # a few queries dominate each key's sum
    torch_equivalent=in_torch,
)
