"""The orders that Triton leaves open. Each is drawn from a seed, so that a kernel which relies on one goes wrong."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np


@lru_cache(maxsize=64)
def shuffled(count: int, seed: int) -> np.ndarray:
    """0, 1, ... `count` - 1 in another order, shared and read-only."""
    order = np.random.default_rng([seed % 2**64, count]).permutation(count)
    if (order[1:] > order[:-1]).all():
        order = order[::-1]
    order.flags.writeable = False
    return order


def program_groups(count: int, resident: int, most: int, seed: int) -> Iterator[np.ndarray]:
    """A grid's programs, in groups of at most `most` that run in step.

    A GPU starts programs by their number as room comes free, and runs those that it holds in any order. So each wave
    is shuffled, and cut so that some programs overlap and others end before the next begin.
    """
    for first in range(0, count, resident):
        size = min(resident, count - first)
        wave = first + shuffled(size, seed)
        step = min(most, -(-size // (2 if size > 2 else 2 - seed % 2)))
        yield from (wave[start : start + step] for start in range(0, size, step))
