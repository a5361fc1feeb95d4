import numpy as np

from triton_mutate.seeds import (
    BROADCAST,
    DENSE,
    EPSILON,
    MAX_OFFSET,
    SLICED,
    STEPPED,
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
from triton_mutate.seeds.families import FLOATS, SWEEP, VALUES, VECTOR_LAYOUTS, VECTOR_RULES


def uniform(seed: int, offsets: np.ndarray) -> np.ndarray:
    """What `tl.rand(seed, offsets)` gives: the first word of Philox4x32-10, scaled to [0, 1)."""
    word = 0xFFFFFFFF
    a: np.ndarray = offsets.astype(np.uint64)
    b = c = d = np.zeros_like(a)
    low, high = seed & word, seed >> 32
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ low, second & word, first >> 32 ^ d ^ high, first & word
        low, high = low + 0x9E3779B9 & word, high + 0xBB67AE85 & word
    signed = a.astype(np.int32)
    return np.maximum(signed, ~signed).astype(np.float32) * np.float32(4.6566127342e-10)


@case_builder
def case(
    n: int, dtype: str = "float32", layout: Layout = DENSE, p: float = 0.3, seed: int = 123, values: Values = Normal()
) -> Arguments:
    return {"x": Tensor((n,), dtype, layout, values), "p": p, "seed": seed}


def cases(tile: int) -> list[Case]:
    return [
        case(37),
        case(1, p=0.0, seed=0),
        case(3 * tile + 5, seed=1),
        case(tile + 48, dtype="float16", p=0.9, seed=32),
        case(2 * tile, dtype="bfloat16", p=0.1, seed=2**40 + 7),
        case(tile + 1, layout=STEPPED),
        case(131, layout=SLICED),
        case(131, layout=BROADCAST),
        case(37, p=float(uniform(123, np.arange(37))[5])),  # an element that draws exactly p is dropped
        case(517, dtype="bfloat16", values=Normal(0, 1e6)),
        case(max(9 * tile, 70_000) + 3, dtype="bfloat16"),
        case(50_003, p=1 - 2**-16, seed=11),
    ]


def at(offsets: np.ndarray, x: np.ndarray, p: float, seed: int) -> Expected:
    out = np.where(uniform(seed, offsets) > np.float32(p), x / (1 - p), 0)
    return Expected(out, EPSILON * abs(out) * (4 + 1 / (1 - p)))  # `1 - p` may be taken after p is rounded


SPEC = Spec(
    launcher="launch_dropout",
    family="elementwise",
    contract=f"""Drop elements of a vector at random, from a seed.

`launch_dropout(x, p, seed)` returns a new tensor of `x`'s dtype. Element `i` is `x[i] / (1 - p)`, computed in fp32,
where `tl.rand(seed, i) > p`, and zero elsewhere. `0 <= p < 1` and `0 <= seed < 2^63`.
`x` is {VECTOR_RULES}.""",
    reference=lambda x, p, seed: at(np.arange(x.size), x, p, seed),
    cases=cases,
    timing=[case(2**22), case(2**24, dtype="float16"), case(2**25)],
    limits=[case(2**30 + 77)],
    sweep=[case(1024 * n, seed=step) for step, n in zip(SWEEP, reversed(SWEEP), strict=True)],
    domain=Domain(
        case,
        [MAX_OFFSET],
        {
            "dtype": FLOATS,
            "layout": VECTOR_LAYOUTS,
            "p": (0.3, 0.0, 0.5, 0.99, 1e-5, 1 - 2**-20),
            "seed": (123, 0, 1, 2**31, 2**63 - 1),
            "values": VALUES,
        },
    ),
    partial_reference=PartialReference(
        lambda x, p, seed: x.shape, lambda index, x, p, seed: at(index[0], x[index], p, seed)
    ),
    torch_equivalent=lambda torch, x, p, seed: torch.nn.functional.dropout(x, p),
)
