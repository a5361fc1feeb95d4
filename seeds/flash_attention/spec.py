from typing import Any

import numpy as np

from triton_mutate.seeds import (
    DENSE,
    MAX_OFFSET,
    SLICED,
    STEPPED,
    STRETCH,
    Arguments,
    Case,
    Domain,
    Expected,
    Given,
    Layout,
    Normal,
    PartialReference,
    Spec,
    Tensor,
    Values,
    case_builder,
)
from triton_mutate.seeds.attention import DIMS, QUERIES, SHARP, TOKENS_FIRST, attend, junk, ragged_lengths, without_junk
from triton_mutate.seeds.families import HALVES, LAYOUTS, SWEEP, VALUES


@case_builder
def case(
    batch: int,
    kv_heads: int,
    length: int,
    group: int = 1,
    dim: int = 16,
    dtype: str = "float16",
    q: Layout = DENSE,
    k: Layout = DENSE,
    v: Layout = DENSE,
    queries: Values = Normal(),
    keys: Values = Normal(),
    values: Values = Normal(),
    ragged: bool = True,
    padding: int = 0,
) -> Arguments:
    lengths = ragged_lengths(batch, length, ragged, padding)

    def tensor(heads: int, layout: Layout, draw: Values) -> Tensor:
        def junk_past_each_length(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
            used = lengths[:, None, None, None] if shape[0] == batch else length
            return np.where(np.arange(shape[2])[:, None] < used, draw(rng, shape), junk(shape))

        return Tensor((batch, heads, length, dim), dtype, layout, junk_past_each_length if ragged else draw)

    return {
        "q": tensor(kv_heads * group, q, queries),
        "k": tensor(kv_heads, k, keys),
        "v": tensor(kv_heads, v, values),
        "lengths": Tensor((batch,), "int32", values=Given(tuple(lengths.tolist()))),
    }


def cases(tile: int) -> list[Case]:
    tile = min(tile, 256)
    return [
        case(2, 1, 19),
        case(1, 1, 1),
        case(3, 2, 21, group=3),
        case(2, 1, 2 * tile + 9),
        case(2, 2, 13, group=2, q=TOKENS_FIRST, k=SLICED, v=STEPPED),
        case(2, 2, 48, group=4, dim=64),
        case(1, 2, tile, group=4, dim=128, dtype="bfloat16"),
        case(1, 1, tile + 21, dim=32, queries=Normal(0, 40)),
        case(2, 1, 37, dtype="bfloat16", values=Normal(0, 1e6)),
        case(2, 1, 37, queries=Normal(8, 1), keys=Normal(-8, 1)),
        case(2, 1, 37, queries=Normal(1000, 10), keys=Normal(-1000, 10)),  # scores below any likely stand-in for -inf
        case(1, 8, 96, queries=Normal(0, 0.25), values=Normal(3.95, 0.01)),  # shows the error of the weights' sum
        case(1, 1, 1500, queries=Normal(0, 0.1), values=Normal(3.5, 0.1)),
    ]


def reference(q: np.ndarray, k: np.ndarray, v: np.ndarray, lengths: np.ndarray) -> Expected:
    k, v = (without_junk(tensor).repeat(q.shape[1] // k.shape[1], 1) for tensor in (k, v))
    positions = np.arange(q.shape[2])
    return attend(
        without_junk(q), k, v, positions[:, None] >= positions, positions[:, None] < lengths[:, None, None, None]
    )


def line(index: tuple[Any, ...], q: Any, k: Any, v: Any, lengths: Any) -> Expected:
    sequence, head, position, columns = index
    if position >= lengths[sequence]:
        return Expected(np.zeros(len(columns)))
    seen = sequence, head // (q.shape[1] // k.shape[1]), slice(position + 1)
    return attend(q[sequence, head, [position]], k[seen], v[seen], True)[0, columns]


SPEC = Spec(
    launcher="launch_flash_attention",
    family="attention",
    contract="""Compute causal attention with grouped heads and ragged lengths.

`launch_flash_attention(q, k, v, lengths)` returns a new tensor like `q`. Query `i` of head `h` gets
`softmax(q[i] · k[:i + 1] / sqrt(D)) @ v[:i + 1]`, from the key head `h // (heads / kv_heads)`. Sums are as accurate as
fp32, and the weights may be rounded to the inputs' dtype.
`q` is (batch, heads, length, D), and `k` and `v` are (batch, kv_heads, length, D), where `kv_heads` divides `heads` and
D is 16, 32, 64 or 128. All are fp16 or all bf16, with any strides and offsets below 2^31. `lengths` is contiguous
int32, from 1 to `length` for each sequence. Past its length a sequence may hold anything, even NaN, and its result is
zero.""",
    reference=reference,
    cases=cases,
    timing=[
        case(4, 8, 2048, group=4, dim=128, dtype="bfloat16", ragged=False),
        case(8, 4, 1024, group=4, dim=64, ragged=False),
    ],
    limits=[
        case(1, 2, 2**17, group=4, dim=128, ragged=False),
        case(2**16 + 1, 1, 3),
        case(1, 1, 4201, queries=Normal(0, 8), ragged=False),
    ],
    sweep=[case(2, 2, n, dim=64, ragged=False) for n in SWEEP],
    domain=Domain(
        case,
        [MAX_OFFSET] * 3,
        {
            "group": range(1, 130),
            "dim": DIMS,
            "dtype": HALVES,
            **dict.fromkeys("qkv", (*(layout for layout in LAYOUTS if not layout.overlaps), TOKENS_FIRST)),
            "queries": QUERIES,
            "values": VALUES[:5],
            "ragged": (True, False),
            "padding": (0, 7),
        },
        magnitude=1e6,
        stretch=[STRETCH, 257, 2**15 + 1],
        allows=lambda batch, kv_heads, length: batch <= 2**22,
        extra_work=lambda batch, kv_heads, length: batch * kv_heads * length**2,
    ),
    partial_reference=PartialReference(lambda q, *others: q.shape, line),
    sharp=SHARP,
    torch_equivalent=lambda torch, q, k, v, lengths: torch.nn.functional.scaled_dot_product_attention(
        q, k, v, is_causal=True, enable_gqa=True
    ),
)
