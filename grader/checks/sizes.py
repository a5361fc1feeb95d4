"""Decides which small cases stand for the sizes that are too large to simulate whole.

A *route* is the code that a call runs: its kernels' IR, and the branches that they take. A small case stands for a
large one if it takes the same route. Take a histogram whose launcher is

    grid = min(triton.cdiv(n, 1024), 4096)
    kernel[(grid,)](x, counts, n, BLOCK=1024, WIDE=n > 3_000_000)

and whose kernel loops over tiles. The contract's limit is n = 2^30 - 77. A few programs of that case can be checked for
bounds, but every program adds to the counts, so its values cannot be.

- No listed case compiles `WIDE=True`, so the limit's route is new. `stand_in` halves n for as long as the route stays
  the same, and stops just above 2^22: that case is run whole. Each halving keeps n's remainder by 256.
- The grid is 4096 at the limit and at half of it, so it is capped. `past_grid_cap` shrinks to the least n that reaches
  the cap, and doubles that, so that each program goes round its loop more than once.
- Had n been a `tl.constexpr`, every size would have a route of its own. `is_compiled_in` sees that, and the routes
  are then compared by their floating-point and memory ops alone.
"""

import math
from collections.abc import Callable, Collection
from functools import partial

from triton_mutate.capture.trace import Trace
from triton_mutate.search.shrinking import halving, shrink
from triton_mutate.seeds import Case

_CHEAP = 2**17  # elements; a case this small is not worth shrinking further


def is_compiled_in(case: Case, code: Callable[[Case], object]) -> bool:
    """Whether the code changes with every change of some size, as it does when that size is a `tl.constexpr`."""
    return any(
        code(case) != code(case.resized(index, size - 32)) != code(case.resized(index, size - 64)) != code(case)
        for index, size in enumerate(case.sizes)
        if size > 128
    )


def stand_in(case: Case, is_alike: Callable[[Case], bool], moduli: Collection[int] = ()) -> Case:
    """A smaller case that is alike, and cheap if it can be. Being alike may depend on remainders by the `moduli`."""
    steps = partial(halving, moduli=sorted(moduli, reverse=True)[:4])
    return shrink(case, is_alike, steps, lambda case: max(case.numel, math.prod(case.sizes) // 64) <= _CHEAP)


def past_grid_cap(limit: Case, traces: Callable[[Case], list[Trace]]) -> Case | None:
    """If the grid stops growing with the input, a case in which each program has more than one share of the work."""

    def grids(case: Case) -> list[tuple[int, int, int]]:
        return [launch.grid for trace in traces(case) for launch in trace.calls[1].launches]

    if not limit.sizes:
        return None
    index = limit.sizes.index(max(limit.sizes))
    full = grids(limit)

    def is_capped(case: Case) -> bool:
        return any(grid == most and math.prod(grid) > 16 for grid, most in zip(grids(case), full, strict=False))

    half = limit.resized(index, max(limit.sizes[index] // 2, 1))
    if not is_capped(half):
        return None
    case = stand_in(half, is_capped)
    return case.resized(index, 2 * case.sizes[index] + 3)
