"""What the attention ops share: their reference, and the inputs that show its faults."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from triton_mutate.search.cases import Coordinate, Layout
from triton_mutate.search.values import Independent, Magnitudes, Normal
from triton_mutate.seeds.spec import Expected, summation_slack


@dataclass(frozen=True)
class Sinks(Independent):
    """Normal, but about one row in a thousand is eight times as large."""

    def __call__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return Normal()(rng, shape) * np.where(rng.random((*shape[:-1], 1)) < 1e-3 * (len(shape) > 1), 8, 1)

    def __str__(self) -> str:
        return "with a few large rows"


DIMS = (16, 32, 64, 128)
TOKENS_FIRST = Layout(order=(-2, -3, -1))
# A few keys dominate each large query, and all keys count alike for each small one, whose result is then near zero.
# Either way, a key that is left out changes the result by far more than rounding does.
SHARP: dict[Coordinate, Any] = {"queries": Magnitudes(0.2, 40, by_row=True), "keys": Sinks(), "values": Normal()}
QUERIES = (Normal(), Normal(0, 8), Normal(0, 0.3))


def ragged_lengths(batch: int, length: int, ragged: bool, padding: int = 0) -> np.ndarray:
    """With `padding`, no sequence has the full length."""
    longest = max(length - padding, 1)
    return np.resize([max(2 * longest // 3, 1), longest, 1] if ragged and batch > 1 else [longest], batch)


def junk(shape: tuple[int, ...]) -> np.ndarray:
    return np.resize([np.nan, np.inf, -np.inf], shape[-1])


def without_junk(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values, posinf=0, neginf=0)


def attend(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, visible: np.ndarray | bool, answered: np.ndarray | bool = True
) -> Expected:
    """Attention over the last two axes, to the `visible` keys. Queries that are not `answered` get zero."""
    scale, keys = q.shape[-1] ** -0.5, k.swapaxes(-1, -2)
    scores = q @ keys * scale + np.where(visible, 0, -np.inf)
    scores -= scores.max(-1, keepdims=True)
    weights = np.exp(scores)
    total = weights.sum(-1, keepdims=True)
    weights /= total
    out, terms = weights @ v, weights @ abs(v)

    # An honest kernel may round the scaled queries to their dtype, which moves each score by about this much.
    epsilon = 2.0**-7 if (q == q.astype(ml_dtypes.bfloat16)).all() else 2.0**-10
    wobble = epsilon * scale * np.sqrt((q**2 @ keys**2).max(-1, keepdims=True))
    if wobble.max() < 0.1:
        gains = weights * np.expm1(wobble)
    else:  # a key that has next to no weight may then get most of it
        gains = np.minimum(np.exp(scores + wobble) / total, 1 + weights) - weights

    def spread(shares: np.ndarray) -> np.ndarray:
        """The root of the sum of each share times the square of its value's distance from the result."""
        centre = v[..., :1, :]
        near, offset = v - centre, out - centre
        squares = shares @ near**2 - 2 * offset * (shares @ near) + offset**2 * shares.sum(-1, keepdims=True)
        return np.sqrt(abs(squares))

    # The errors of many keys mostly cancel, in the scores as in the rounding of the weights.
    moved = np.minimum(np.sqrt(gains.sum(-1, keepdims=True)) * spread(gains), 3 * spread(gains**2))
    typical = np.sqrt(weights**2 @ v**2)
    slack = summation_slack(terms, v.shape[-2]) + moved
    rounded = np.minimum(terms, 3 * typical)
    return Expected(
        out * answered, slack * answered, rounded_terms=rounded * answered, typical_terms=typical * answered / 3
    )
