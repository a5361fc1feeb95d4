"""Makes a case smaller while something about it stays true."""

import math
from collections.abc import Callable, Iterable, Iterator

from triton_mutate.search.cases import Case

# From a size, and the largest size that was tried for it in vain: the smaller sizes to try, in order.
Steps = Callable[[int, int], Iterator[int]]


def halving(size: int, too_small: int, moduli: Iterable[int] = ()) -> Iterator[int]:
    """Keep the remainder that alignment and evenness depend on. Else try about half, then keep other remainders."""
    periods = (period for modulus in moduli for period in (math.lcm(256, modulus), modulus))
    halves = (size - size // 512 * 256, size // 2 + 16, size // 2, *(size - size // (2 * n) * n for n in periods))
    return (half for half in dict.fromkeys(halves) if 0 < half < size * 0.8)


def bisecting(size: int, too_small: int) -> Iterator[int]:
    """Try 2, since Triton specializes on 1. Then bisect the ratio between the two bounds, until it is under 1.2."""
    while (too_small + 1) * 1.2 <= size and size > 2:
        too_small = max(math.isqrt((too_small + 1) * size), too_small + 1) if too_small else 2
        yield too_small


def shrink(
    case: Case,
    holds: Callable[[Case], bool],
    steps: Steps,
    is_small_enough: Callable[[Case], bool] = lambda case: False,
    most_tries: float = math.inf,
) -> Case:
    """Lower the largest size that can still be lowered, again and again."""
    too_small = dict.fromkeys(range(len(case.sizes)), 0)
    while too_small and not is_small_enough(case):
        index = max(too_small, key=case.sizes.__getitem__)
        for size in steps(case.sizes[index], too_small[index]):
            if (most_tries := most_tries - 1) < 0:
                return case
            if holds(smaller := case.resized(index, size)):
                case = smaller
                break
            too_small[index] = size
        else:
            del too_small[index]
    return case
