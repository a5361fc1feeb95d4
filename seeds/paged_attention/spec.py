from dataclasses import replace
from typing import Any

import numpy as np

from triton_mutate.seeds import (
    BROADCAST,
    DENSE,
    FAR,
    MAX_OFFSET,
    PADDED,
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
from triton_mutate.seeds.attention import DIMS, QUERIES, SHARP, attend, junk, ragged_lengths, without_junk
from triton_mutate.seeds.families import HALVES, LAYOUTS, SWEEP, VALUES

HEADS_FIRST = Layout(order=(-2, -3, -1))
FURTHER = Layout(first_stride=3 * 2**29, span=9 * 2**29)  # the last pages lie past 2^32 as well


@case_builder
def case(
    batch: int,
    kv_heads: int,
    length: int,
    group: int = 1,
    dim: int = 16,
    page: int = 16,
    dtype: str = "float16",
    q: Layout = DENSE,
    caches: Layout = DENSE,
    table: Layout = DENSE,
    queries: Values = Normal(),
    keys: Values = Normal(),
    values: Values = Normal(),
    ragged: bool = True,
    padding: int = 0,
    spare: int = 0,
    shared: bool = False,
    v_shift: int = 0,
) -> Arguments:
    """With `ragged`, pages are shuffled, and what is not used holds anything. `spare` adds unused room.

    With `shared`, all sequences have the same pages, and the table is wider than there are pages.
    """
    lengths, width = ragged_lengths(batch, length, ragged, padding), -(-length // page)
    shared = shared or table == BROADCAST
    count, spare = (width, spare + 5) if shared else (batch * (width + 4 * spare), spare)

    def pages() -> np.ndarray:
        if shared:
            return np.random.default_rng(0).permutation(width)[None]
        order = np.random.default_rng(0).permutation(count) if ragged else np.arange(count)
        return order[: batch * width].reshape(batch, width)

    def minus_one_where_unused(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return np.where(np.arange(width) * page < lengths[:, None], pages(), -1)

    def anything_where_unused(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        entries = rng.choice([2**31 - 1, count, 0, -7], shape)
        entries[:, :width] = np.where(shared or np.arange(width) * page < lengths[:, None], pages(), entries[:, :width])
        return entries

    def cache(draw: Values, layout: Layout) -> Tensor:
        def junk_where_unused(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
            used = np.zeros(shape[:2], bool)
            used[pages()] = np.arange(width * page).reshape(width, page) < lengths[:, None, None]
            return np.where(used[:, :, None, None], draw(rng, shape), junk(shape))

        return Tensor((count, page, kv_heads, dim), dtype, layout, junk_where_unused if ragged and not shared else draw)

    return {
        "q": Tensor((batch, kv_heads * group, dim), dtype, q, queries),
        "k_cache": cache(keys, caches),
        "v_cache": cache(values, replace(caches, offset=caches.offset + v_shift)),
        "table": Tensor(
            (batch, width + spare), "int32", table, anything_where_unused if spare else minus_one_where_unused
        ),
        "lengths": Tensor((batch,), "int32", values=Given(tuple(lengths.tolist()))),
    }


def cases(tile: int) -> list[Case]:
    tile = min(tile, 512)
    return [
        case(2, 1, 37),
        case(1, 1, 1),
        case(3, 2, 21, group=3, spare=3),
        case(3, 2, 2 * tile + 9, group=2, page=8),
        case(2, 3, 45, group=2, q=STEPPED, caches=HEADS_FIRST, table=SLICED),
        case(2, 2, 45, group=16, caches=SLICED, page=32),
        case(2, 2, tile, group=4, dim=128, dtype="bfloat16"),
        case(2, 1, 300, group=8, dim=64, page=128),
        case(2, 1, tile + 21, group=2, dim=32, queries=Normal(0, 40)),
        case(2, 1, 37, dtype="bfloat16", values=Normal(0, 1e6)),
        case(1, 2, 60, caches=FURTHER),
        case(2, 1, 37, group=2, queries=Normal(8, 1), keys=Normal(-8, 1)),
        case(2, 1, 37, queries=Normal(1000, 10), keys=Normal(-1000, 10)),  # scores below any likely stand-in for -inf
        case(
            4, 4, 64, group=16, queries=Normal(0, 0.5), values=Normal(3.5, 0.1), ragged=False
        ),  # shows the error of the sum of the weights
        case(1, 2, 8203, group=16, queries=Normal(0, 0.1), values=Normal(3.5, 0.1)),
    ]


def reference(
    q: np.ndarray, k_cache: np.ndarray, v_cache: np.ndarray, table: np.ndarray, lengths: np.ndarray
) -> Expected:
    batch, _, dim = q.shape
    kv_heads = k_cache.shape[2]
    pages = table.clip(0, len(k_cache) - 1)
    k, v = (without_junk(cache[pages]).reshape(batch, -1, kv_heads, dim).swapaxes(1, 2) for cache in (k_cache, v_cache))
    grouped = attend(q.reshape(batch, kv_heads, -1, dim), k, v, np.arange(k.shape[2]) < lengths[:, None, None, None])
    return grouped.mapped(lambda array: array.reshape(q.shape))


def line(index: tuple[Any, ...], q: Any, k_cache: Any, v_cache: Any, table: Any, lengths: Any) -> Expected:
    sequence, head, columns = index
    length, kv_head = int(lengths[sequence]), head // (q.shape[1] // k_cache.shape[2])
    pages = table[sequence, : -(-length // k_cache.shape[1])]
    k, v = (cache[pages, :, kv_head].reshape(-1, q.shape[2])[:length] for cache in (k_cache, v_cache))
    return attend(q[sequence, [head]], k, v, True)[0, columns]


def in_torch(torch: Any, q: Any, k_cache: Any, v_cache: Any, table: Any, lengths: Any) -> Any:
    """The timing cases keep their pages in order, so torch's fused attention can read them in place."""
    k, v = (cache.view(len(q), -1, *cache.shape[2:]).transpose(1, 2) for cache in (k_cache, v_cache))
    return torch.nn.functional.scaled_dot_product_attention(q[:, :, None], k, v, enable_gqa=True)[:, :, 0]


SPEC = Spec(
    launcher="launch_paged_attention",
    family="attention",
    contract="""Compute one decoding step of attention over a paged cache.

`launch_paged_attention(q, k_cache, v_cache, table, lengths)` returns a new tensor like `q`. Head `h` of sequence `b`
gets `softmax(q[b, h] · k / sqrt(D)) @ v` over its first `lengths[b]` tokens, from the key head
`h // (heads / kv_heads)`. Token `t` lies in slot `t % page_size` of page `table[b, t // page_size]`. Sums are as
accurate as fp32, and the weights may be rounded to the inputs' dtype.
`q` is (batch, heads, D), with any strides. The caches are (pages, page_size, kv_heads, D), with the same strides, the
last of which is 1; the offsets of pages may pass 2^31. All three are fp16 or all bf16. D is 16, 32, 64 or 128,
`page_size` is a power of two from 8 to 128, and 1 to 16 heads share a key head. `table` and `lengths` are int32 with a
last stride of 1, and every length is at least 1. Unused slots and table entries may hold anything.""",
    reference=reference,
    cases=cases,
    timing=[
        case(64, 8, 1024, group=4, dim=128, dtype="bfloat16", ragged=False),
        case(128, 4, 2048, group=8, dim=64, ragged=False),
    ],
    limits=[case(2**12, 8, 1024, group=4, dim=128, ragged=False)],
    sweep=[case(2, 2, 16 * n, group=4, dim=64, ragged=False) for n in SWEEP],
    domain=Domain(
        case,
        [MAX_OFFSET] * 3,
        {
            "group": range(1, 17),
            "dim": DIMS,
            "page": (16, 8, 32, 64, 128),
            "dtype": HALVES,
            "q": LAYOUTS,
            "caches": (DENSE, SLICED, HEADS_FIRST, PADDED, FAR),
            "table": (DENSE, SLICED, PADDED, BROADCAST),
            "queries": QUERIES,
            "values": VALUES[:5],
            "spare": (0, 1, 9),
            "v_shift": (0, 1),
            "shared": (False, True),
            "ragged": (True, False),
            "padding": (0, 7),
        },
        far=["k_cache", "v_cache"],
        magnitude=1e6,
        stretch=[STRETCH, 257, 2**15 + 1],
        allows=lambda batch, kv_heads, length: batch <= 2**22 and batch * length <= 2**26,
        extra_work=lambda batch, kv_heads, length: 16 * batch * kv_heads * length,
    ),
    partial_reference=PartialReference(lambda q, *others: q.shape, line),
    sharp=SHARP | {"group": 16},
    torch_equivalent=in_torch,
)
