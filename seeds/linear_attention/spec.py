from typing import Any

import numpy as np

from triton_mutate.seeds import (
    DENSE,
    EPSILON,
    MAX_OFFSET,
    SLICED,
    STEPPED,
    STRETCH,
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
    Uniform,
    Values,
    case_builder,
    summation_slack,
)
from triton_mutate.seeds.attention import DIMS, TOKENS_FIRST
from triton_mutate.seeds.families import LAYOUTS, SWEEP, VALUES

SLOW, NONE, FAST = Uniform(-0.02, 0), Uniform(0, 0), Uniform(-8, 0)
BF16_EPSILON = 2.0**-7
SHORTEST_CHUNK, LONGEST_CHUNK = 16, 256


@case_builder
def case(
    batch: int,
    heads: int,
    length: int,
    key_dim: int = 16,
    value_dim: int = 16,
    q: Layout = DENSE,
    k: Layout = DENSE,
    v: Layout = DENSE,
    gates: Layout = DENSE,
    keys: Values = Normal(),
    values: Values = Normal(),
    decay: Values = SLOW,
) -> Arguments:
    return {
        "q": Tensor((batch, heads, length, key_dim), "bfloat16", q),
        "k": Tensor((batch, heads, length, key_dim), "bfloat16", k, keys),
        "v": Tensor((batch, heads, length, value_dim), "bfloat16", v, values),
        "gates": Tensor((batch, heads, length), "float32", gates, decay),
    }


def cases(tile: int) -> list[Case]:
    tile = min(tile, LONGEST_CHUNK)
    return [
        case(2, 1, 19, decay=Uniform(-0.5, 0)),
        case(1, 1, 1),
        case(2, 3, 21, q=TOKENS_FIRST, k=SLICED, v=STEPPED, gates=TRANSPOSED),
        case(1, 2, 2 * tile + 9, value_dim=32),
        case(2, 1, 48, key_dim=64, value_dim=128),
        case(1, 2, 2 * tile, key_dim=128, value_dim=64),
        case(1, 1, tile + 21, key_dim=32, decay=FAST),
        case(2, 1, tile + 21, values=Normal(0, 1e6)),
        case(1, 1, tile + 21, keys=Normal(0, 1e-9)),
        case(1, 1, 777, keys=Normal(3, 1), values=Normal(3, 1), decay=NONE),  # shows a state that is kept in few bits
        case(1, 1, 777, keys=Normal(3, 1), values=Normal(3, 1), decay=Uniform(-4e-5, 0)),  # and a decay that is
    ]


def decays(gates: np.ndarray, count: int) -> np.ndarray:
    """What is left of each token at each of the last `count`."""
    logs, length = gates.cumsum(-1), gates.shape[-1]
    visible = np.tri(count, length, length - count, dtype=bool)
    return np.exp(np.where(visible, logs[..., -count:, None] - logs[..., None, :], -np.inf))


def fp32_slack(terms: np.ndarray, gates: np.ndarray, length: int) -> np.ndarray:
    """A decay comes from the difference of two sums of gates over a chunk."""
    return summation_slack(terms, length) + 2 * EPSILON * terms * min(length, LONGEST_CHUNK) * abs(gates).mean()


def outputs(q: np.ndarray, k: np.ndarray, v: np.ndarray, gates: np.ndarray, through_state: np.ndarray) -> Expected:
    """For the last queries of a sequence. `through_state` is the sum of the squares of the terms of `q @ state`.

    Scores, the state, and decayed queries, keys or values may each be rounded. Those errors mostly cancel.
    """
    left, scale = decays(gates, q.shape[-2]), q.shape[-1] ** -0.5
    scores = q @ k.mT * left
    spread = scale * np.sqrt((scores**2 + q**2 @ (k**2).mT * left**2) @ v**2 + through_state)
    slack = fp32_slack(scale * (abs(q) @ abs(k).mT * left) @ abs(v), gates, k.shape[-2] + k.shape[-1])
    return Expected(scale * scores @ v, slack, rounded_terms=2 * spread, typical_terms=0.4 * spread)


def reference(q: np.ndarray, k: np.ndarray, v: np.ndarray, gates: np.ndarray) -> tuple[Expected, ...]:
    state, through_state = np.zeros((*k.shape[:2], k.shape[3], v.shape[3])), np.zeros(v.shape)
    for start in range(0, k.shape[2], SHORTEST_CHUNK):
        part = np.s_[:, :, start : start + SHORTEST_CHUNK]
        kept = gates[part].cumsum(-1)[..., None]
        through_state[part] = (q[part] * np.exp(kept)) ** 2 @ state**2
        state = state * np.exp(kept[:, :, -1:]) + (k[part] * np.exp(kept[:, :, -1:] - kept)).mT @ v[part]
    decayed = k.mT * decays(gates, 1)
    slack = 2 * BF16_EPSILON * np.sqrt(decayed**2 @ v**2) + fp32_slack(abs(decayed) @ abs(v), gates, k.shape[2])
    slack += min(BF16_EPSILON / 4, LONGEST_CHUNK * abs(gates).max()) * abs(state)  # a slight decay is rounded away
    return outputs(q, k, v, gates, through_state), Expected(state, slack, "float32")


def line(index: tuple[Any, ...], q: Any, k: Any, v: Any, gates: Any) -> Expected:
    sequence, head, position, columns = index
    seen = sequence, head, slice(position + 1)
    q, k, v, gates = q[sequence, head, [position]], k[seen], v[(*seen, columns)], gates[seen]
    return outputs(q, k, v, gates, q**2 @ ((k.T * decays(gates, 1)) @ v) ** 2)[0]


def in_torch(torch: Any, q: Any, k: Any, v: Any, gates: Any) -> Any:
    """By chunks too. The timing cases have whole ones."""
    q, k, v, gates = (tensor.unflatten(2, (-1, 128)) for tensor in (q, k, v, gates))
    logs = gates.cumsum(-1)[..., None]
    out = ((q @ k.mT) * (logs - logs.mT).exp().tril()).to(v.dtype) @ v
    added, kept = k.mT @ (v * (logs[..., -1:, :] - logs).exp()).to(v.dtype), logs[..., -1:, :].exp()
    states = [torch.zeros_like(added[:, :, 0], dtype=torch.float32)]
    for chunk in range(q.shape[2]):
        states.append(torch.addcmul(added[:, :, chunk], states[-1], kept[:, :, chunk]))
    out = out + q @ torch.stack(states[:-1], 2).to(q.dtype) * logs.exp()
    return (out * q.shape[-1] ** -0.5).to(v.dtype).flatten(2, 3), states[-1]


SPEC = Spec(
    launcher="launch_linear_attention",
    contract="""Compute gated linear attention, and its last state.

`launch_linear_attention(q, k, v, gates)` returns `(out, state)`: a new tensor like `v`, and each head's last state in
fp32, of shape (batch, heads, Dk, Dv). A head's state starts at zero, and then for each token `t`:

    state  = exp(gates[t]) * state + outer(k[t], v[t])
    out[t] = q[t] @ state / sqrt(Dk)

Sums and the state are as accurate as fp32, and the operands of a matrix product may be rounded to bf16.
`q` and `k` are (batch, heads, length, Dk), and `v` is (batch, heads, length, Dv); all are finite bf16. Dk and Dv are
each 16, 32, 64 or 128. `gates` is fp32 (batch, heads, length), from -8 to 0. All have any strides, and offsets stay
below 2^31.""",
    reference=reference,
    cases=cases,
    timing=[case(8, 16, 2048, key_dim=128, value_dim=128), case(16, 32, 1024, key_dim=64, value_dim=64)],
    limits=[case(1, 8, 2**17, key_dim=128, value_dim=128), case(2**16 + 1, 1, 3)],
    sweep=[case(2, 2, n, key_dim=64, value_dim=64) for n in SWEEP],
    domain=Domain(
        case,
        [MAX_OFFSET] * 3,
        {
            "key_dim": DIMS,
            "value_dim": DIMS,
            **dict.fromkeys("qkv", (*(layout for layout in LAYOUTS if not layout.overlaps), TOKENS_FIRST)),
            "gates": LAYOUTS,
            "keys": VALUES[:5],
            "values": VALUES[:5],
            "decay": (SLOW, NONE, FAST, Uniform(-8, -7)),
        },
        magnitude=1e9,
        fixed=["gates"],
        stretch=[STRETCH, 257, 2**15 + 1],
        allows=lambda batch, heads, length: batch <= 2**22 and batch * heads * 128**2 < MAX_OFFSET,
        extra_work=lambda batch, heads, length: batch * heads * (length**2 + 1024),
    ),
    partial_reference=PartialReference(lambda q, k, v, gates: v.shape, line),
    sharp={"values": Sparse()},
    torch_equivalent=in_torch,
)
