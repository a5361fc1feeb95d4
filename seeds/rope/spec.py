from typing import Any

import numpy as np

from triton_mutate.seeds import (
    DENSE,
    EPSILON,
    MAX_OFFSET,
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
    Spec,
    Tensor,
    Values,
    case_builder,
)
from triton_mutate.seeds.families import FLOATS, LAYOUTS, SWEEP, VALUES

HEADS_FIRST = Layout(order=(-2, -3, -1))


@case_builder
def case(
    batch: int,
    length: int,
    heads: int,
    half: int,
    dtype: str = "float32",
    layout: Layout = DENSE,
    cos: Layout = DENSE,
    sin: Layout = DENSE,
    values: Values = Normal(),
) -> Arguments:
    return {
        "x": Tensor((batch, length, heads, 2 * half), dtype, layout, values),
        "cos": Tensor((length, half), "float32", cos),
        "sin": Tensor((length, half), "float32", sin),
    }


def cases(tile: int) -> list[Case]:
    return [
        case(2, 5, 3, 6),
        case(1, 1, 1, 1),
        case(3, 7, 4, 48, dtype="float16"),
        case(2, 4, 32, 64, dtype="bfloat16"),
        case(2, 5, 3, 6, layout=HEADS_FIRST, cos=TRANSPOSED, sin=TRANSPOSED),
        case(3, 2, 5, 7, layout=STEPPED, cos=SLICED, sin=SLICED),
        case(2, 3, min(2 * tile + 3, 255), 5),
        case(2, min(2 * tile + 3, 515), 2, 4),
        case(2, 3, 2, 125, dtype="bfloat16", values=Normal(0, 1e6)),
    ]


def reference(x: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> Expected:
    (first, second), cos, sin = np.split(x, 2, -1), cos[:, None], sin[:, None]
    kept, turned = np.concatenate([first * cos, second * cos], -1), np.concatenate([-second * sin, first * sin], -1)
    return Expected(kept + turned, 2 * EPSILON * (abs(kept) + abs(turned)))


def line(index: tuple[Any, ...], x: Any, cos: Any, sin: Any) -> Expected:
    sequence, position, head, columns = index
    return reference(x[[sequence], [position], [head]], cos[[position]], sin[[position]])[0, 0, 0, columns]


def in_torch(torch: Any, x: Any, cos: Any, sin: Any) -> Any:
    (first, second), cos, sin = x.chunk(2, -1), cos[:, None], sin[:, None]
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


SPEC = Spec(
    launcher="launch_rope",
    family="tiles",
    contract="""Apply rotary position embedding.

`launch_rope(x, cos, sin)` returns a new tensor of `x`'s shape and dtype, as accurate as computing in fp32. With `a` and
`b` the halves of a head at position `s`, its halves are `a * cos[s] - b * sin[s]` and `b * cos[s] + a * sin[s]`.
`x` is (batch, length, heads, D), with up to 256 heads and an even D up to 256; finite fp32, fp16 or bf16. `cos` and
`sin` are fp32 (length, D / 2). Every size is at least 1. All have any strides, with offsets below 2^31.""",
    reference=reference,
    cases=cases,
    timing=[case(4, 2048, 32, 64, dtype="bfloat16"), case(8, 1024, 16, 32, dtype="float16")],
    limits=[case(2, 2**17, 32, 64)],
    sweep=[case(2, n, 8, 32) for n in SWEEP],
    domain=Domain(
        case,
        [MAX_OFFSET, MAX_OFFSET, 256, 128],
        {"dtype": FLOATS, "layout": (*LAYOUTS, HEADS_FIRST), "cos": LAYOUTS, "sin": LAYOUTS, "values": VALUES},
        magnitude=1e30,
    ),
    partial_reference=PartialReference(lambda x, cos, sin: x.shape, line),
    torch_equivalent=in_torch,
)
