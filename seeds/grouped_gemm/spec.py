from dataclasses import dataclass
from typing import Any

import numpy as np

from triton_mutate.seeds import (
    BROADCAST,
    DENSE,
    FAR,
    MAX_OFFSET,
    SHIFTED,
    SLICED,
    STEPPED,
    TRANSPOSED,
    Arguments,
    Case,
    Domain,
    Expected,
    Layout,
    Normal,
    PartialReference,
    Sparse,
    Spec,
    Tensor,
    Values,
    case_builder,
)
from triton_mutate.seeds.families import HALVES, LAYOUTS, SWEEP, VALUES, matrix_product

MOST_EXPERTS = 256
ROUTINGS = ("at random", "evenly", "to a few", "to the first", "to the last", "one more than a tile", "by whole tiles")


@dataclass(frozen=True)
class Ends:
    """Where each expert's tokens end."""

    tokens: int
    routing: str

    def __call__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        tokens, counted = self.tokens, np.arange(1, shape[0] + 1)
        ends = {
            "at random": rng.integers(tokens + 1, size=shape),
            "evenly": counted * tokens // shape[0],
            "to a few": rng.choice([0, *rng.integers(tokens + 1, size=2), tokens], shape),
            "to the first": np.full(shape, tokens),
            "to the last": np.zeros(shape, int),
            "one more than a tile": np.minimum(counted * (1 if tokens < 129 * shape[0] else 129), tokens),
            "by whole tiles": np.minimum(counted * 128, tokens),
        }[self.routing]
        return np.append(np.sort(ends[:-1]), tokens)

    def __str__(self) -> str:
        return f"routed {self.routing}"


@case_builder
def case(
    tokens: int,
    n: int,
    k: int,
    experts: int,
    dtype: str = "float16",
    x: Layout = DENSE,
    w: Layout = DENSE,
    ends: Layout = DENSE,
    routing: str = "at random",
    values: Values = Normal(),
    sparse: bool = False,
) -> Arguments:
    return {
        "x": Tensor((tokens, k), dtype, x, Sparse() if sparse else values),
        "w": Tensor((experts, k, n), dtype, w, values),
        "ends": Tensor((experts,), "int32", ends, Ends(tokens, routing)),
    }


def cases(tile: int) -> list[Case]:
    depth, tile = min(tile, 1024), min(tile, 128)
    return [
        case(19, 37, 27, 3),
        case(1, 1, 1, 1),
        case(48, 80, 112, 4, w=TRANSPOSED, routing="evenly"),
        case(23, 19, depth + 13, 7, x=TRANSPOSED, w=SLICED, routing="to a few"),
        case(5 * tile + 3, tile + 9, 21, 3, x=SLICED, w=STEPPED),
        case(4 * 129, 19, 5, 4, routing="one more than a tile"),
        case(3 * 128, 16, 16, 5, routing="by whole tiles"),
        case(3 * tile + 1, 19, 5, 3, routing="to the last"),
        case(21, 5, 9, MOST_EXPERTS, routing="to the last"),
        case(MOST_EXPERTS + 9, 5, 9, MOST_EXPERTS, routing="evenly"),
        case(33 * tile + 3, tile + 9, 5, 2),
        case(9, 21, 18, 4, w=FAR, routing="evenly"),
        case(18, 20, 22, 2, x=BROADCAST, w=BROADCAST),
        case(24, 40, 2051, 2),
        case(33, 18, 45, 3, dtype="bfloat16", w=TRANSPOSED, values=Normal(-1e5, 1e5)),
    ]


def reference(x: np.ndarray, w: np.ndarray, ends: np.ndarray) -> Expected:
    parts = [matrix_product(rows, one) for rows, one in zip(np.split(x, ends[:-1]), w, strict=True) if len(rows)]
    return Expected(np.vstack([part.value for part in parts]), np.vstack([part.slack for part in parts]))


def line(index: tuple[Any, ...], x: Any, w: Any, ends: Any) -> Expected:
    token, columns = index
    return matrix_product(x[[token]], w[np.searchsorted(ends[:], token, "right"), :, columns])[0]


SPEC = Spec(
    launcher="launch_grouped_gemm",
    family="matmul",
    contract=f"""Multiply each expert's tokens by that expert's weights.

`launch_grouped_gemm(x, w, ends)` returns a new (M, N) matrix of `x`'s dtype. Its rows from `ends[e - 1]`, or 0 for the
first expert, up to but not including `ends[e]` are those rows of `x @ w[e]`, as accurate as accumulating in fp32.
`x` is (M, K) and `w` is (experts, K, N), with sizes from 1, at most {MOST_EXPERTS} experts and any strides; both are
finite fp16 or both finite bf16. `ends` is contiguous int32, never falls, and its last element is M. An expert may have
no tokens, or all. The offsets of experts in `w` may pass 2^31; all others stay below.""",
    reference=reference,
    cases=cases,
    # The experts of Mixtral 8x7B, Qwen3 30B-A3B and DeepSeek-V2-Lite.
    timing=[
        case(*sizes, dtype="bfloat16", w=TRANSPOSED)
        for sizes in [(4096, 4096, 14336, 8), (32768, 1536, 2048, 128), (24576, 2048, 1408, 64)]
    ],
    limits=[case(2**18, 4096, 64, 8), case(4096, 2048, 7168, 256, dtype="bfloat16", w=TRANSPOSED, routing="evenly")],
    sweep=[case(m, 1024, 512, 8) for m in SWEEP],
    domain=Domain(
        case,
        [MAX_OFFSET, MAX_OFFSET, MAX_OFFSET, MOST_EXPERTS],
        {
            "dtype": HALVES,
            "x": LAYOUTS,
            "w": (*LAYOUTS, FAR),
            "ends": (DENSE, SHIFTED),
            "routing": ROUTINGS,
            "values": VALUES[:5],
        },
        far=["w"],
        magnitude=1e30,
        stretch=[2**18, 2**18, 2**18],
        allows=lambda tokens, n, k, experts: tokens * n < MAX_OFFSET,
        extra_work=lambda tokens, n, k, experts: tokens * n + tokens * n * k // 64,
    ),
    partial_reference=PartialReference(lambda x, w, ends: (x.shape[0], w.shape[2]), line),
    sharp={"sparse": True},
    torch_equivalent=lambda torch, x, w, ends: torch.nn.functional.grouped_mm(x, w, offs=ends),
)
