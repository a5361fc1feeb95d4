import numpy as np

from triton_mutate.seeds import (
    DENSE,
    FAR,
    MAX_OFFSET,
    SLICED,
    STEPPED,
    TRANSPOSED,
    Arguments,
    Case,
    Domain,
    Expected,
    Integers,
    Layout,
    Normal,
    Spec,
    Tensor,
    Values,
    case_builder,
    summation_slack,
)
from triton_mutate.seeds.families import FLOATS, LAYOUTS, SWEEP, VALUES, VECTOR_LAYOUTS


@case_builder
def case(
    tokens: int,
    dim: int,
    rows: int,
    dtype: str = "float32",
    layout: Layout = DENSE,
    indices: Layout = DENSE,
    values: Values = Normal(),
    padding_idx: int = 2,
    used: int | None = None,
) -> Arguments:
    return {
        "grad": Tensor((tokens, dim), dtype, layout, values),
        "indices": Tensor((tokens,), "int32", indices, Integers(max(rows - (used or rows), 0), rows)),
        "n_rows": rows,
        "padding_idx": min(padding_idx, rows - 1) if rows > 1 else -1,
    }


def cases(tile: int) -> list[Case]:
    return [
        case(41, 37, 5),
        case(1, 1, 1),
        case(23, 5, 30, padding_idx=29, used=3),
        case(9, 48, 30, dtype="float16", padding_idx=-1),
        case(40, 64, 4, dtype="bfloat16", padding_idx=0),
        case(21, 45, 7, layout=TRANSPOSED, indices=STEPPED),
        case(6, 61, 7, layout=STEPPED, indices=SLICED),
        case(7, min(2 * tile + 7, 16379), 5),
        case(9, 37, 5, dtype="bfloat16", values=Normal(0, 1e6)),
        case(4, 37, 5, layout=FAR, padding_idx=-1),
        case(2051, 24, 3, dtype="float16"),
    ]


def reference(grad: np.ndarray, indices: np.ndarray, n_rows: int, padding_idx: int) -> Expected:
    out, magnitude = np.zeros((2, n_rows, grad.shape[1]))
    counted = indices != padding_idx
    np.add.at(out, indices[counted], grad[counted])
    np.add.at(magnitude, indices[counted], abs(grad[counted]))
    return Expected(out, summation_slack(magnitude, len(indices)), "float32")


SPEC = Spec(
    launcher="launch_embedding_backward",
    family="scatter",
    contract="""Compute the gradient of an embedding table.

`launch_embedding_backward(grad, indices, n_rows, padding_idx)` returns a new fp32 (n_rows, dim) tensor. Its row `r` is
the sum of `grad[t]` over the tokens with `indices[t] == r`, except that row `padding_idx` is zero; -1 means no row.
`grad` is (tokens, dim), with dim up to 16,384; finite fp32, fp16 or bf16. `indices` is int32, and may repeat. Both have
any strides, and every size is at least 1. The offsets of rows may pass 2^31, in `grad` and in the result.""",
    reference=reference,
    cases=cases,
    timing=[case(8192, 1024, 32000, dtype="bfloat16"), case(16384, 2048, 8192), case(32768, 768, 512, dtype="float16")],
    limits=[case(2**20 + 3, 37, 50), case(64, 4096, 2**20, used=100, padding_idx=2**20 - 1)],
    past_fp32=[case(9, 1, 2**24 + 9, used=8)],
    sweep=[case(n, 512 + n, 100) for n in SWEEP],
    domain=Domain(
        case,
        [MAX_OFFSET, 16384, MAX_OFFSET],
        {
            "dtype": FLOATS,
            "layout": (*LAYOUTS, FAR),
            "indices": VECTOR_LAYOUTS,
            "values": VALUES,
            "padding_idx": (2, -1, 0, 1, MAX_OFFSET),
            "used": (None, 1),
        },
        far=["grad"],
        magnitude=1e30,
        allows=lambda tokens, dim, rows: rows * dim <= 2**32,
        extra_work=lambda tokens, dim, rows: rows * dim + 4 * tokens * dim,
    ),
    torch_equivalent=lambda torch, grad, indices, n_rows, padding_idx: grad.new_zeros(
        (n_rows, grad.shape[1]), dtype=torch.float32
    ).index_add_(0, indices, grad.float()),
)
