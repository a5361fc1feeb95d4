"""Decides which small cases stand for the sizes that are too large to simulate whole.

A *route* is the code that a call runs: its kernels' IR, and the branches that they take. A small case stands for a
large one if it takes the same route. Take a relu whose launcher is

    grid = min(triton.cdiv(n, 1024), 4096)
    kernel[(grid,)](x, out, n, BLOCK=1024, WIDE=n > 3_000_000)

and whose kernel loops over tiles, and has `tl.where(offsets < 900_000, ...)`. The contract's limit is n = 2^30 + 77.

- No listed case compiles `WIDE=True`, so the limit's route is new. `stand_in` halves n for as long as the route stays
  the same, and stops at n = 2^22 + 77: that case is simulated. Each halving keeps n's remainder by 256.
- The grid is 4096 at the limit and at half of it, so it is capped. `past_grid_cap` shrinks to the least n that reaches
  the cap, and doubles that, so that each program goes round its loop more than once.
- The kernel compares with 900,000. If no simulated case is that long, `past_thresholds` adds one an eighth longer.
- Had n been a `tl.constexpr`, every size would have a route of its own. `is_compiled_in` sees that, and the routes
  are then compared by their floating-point and memory ops alone.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

from triton_mutate.base import limits
from triton_mutate.capture.trace import Launch, Trace
from triton_mutate.grader.verdict import Undecided
from triton_mutate.ir.module import Module
from triton_mutate.search.shrinking import halving, shrink
from triton_mutate.seeds import Case, Spec
from triton_mutate.simulator.kernel import Executable

_CHEAP = 2**17  # elements; a case this small is not worth shrinking further
_COMPARING = frozenset(
    "arith.cmpi arith.minsi arith.maxsi arith.minui arith.maxui arith.remsi arith.remui scf.for".split()
)


def is_compiled_in(case: Case, code: Callable[[Case], object]) -> bool:
    """Whether the code changes with every change of some size, as it does when that size is a `tl.constexpr`."""
    return any(
        code(case) != code(case.resized(index, size - 32)) != code(case.resized(index, size - 64)) != code(case)
        for index, size in enumerate(case.sizes)
        if size > 128
    )


def stand_in(case: Case, is_alike: Callable[[Case], bool]) -> Case | None:
    """A smaller case that is alike, and cheap if it can be. None if it stays too large to simulate."""
    case = shrink(case, is_alike, halving, lambda case: _work(case) <= _CHEAP)
    return case if case.numel <= limits.SIMULATED_ELEMENTS else None


def _work(case: Case) -> int:
    return max(case.numel, math.prod(case.sizes) // 64)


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

    half = limit.resized(index, limit.sizes[index] // 2)
    if not is_capped(half):
        return None
    if not (case := stand_in(half, is_capped)):
        raise Undecided("the grid stops growing at a size that is too large to simulate")
    return case.resized(index, 2 * case.sizes[index] + 3)


def past_thresholds(
    spec: Spec, simulated: list[tuple[Case, list[Trace]]], executable: Callable[[Launch], Executable]
) -> Iterator[Case]:
    """Cases past any large constant that a kernel compares with, as in `tl.where(offsets < 1_000_000, ...)`."""
    modules = {executable(launch).module for _, traces in simulated for trace in traces for launch in trace.launches}
    thresholds = {number for module in modules for number in _compared_constants(module)}
    for limit in spec.limits:
        index = limit.sizes.index(max(limit.sizes))
        reached = max(case.sizes[index] for case, _ in simulated if case.build is limit.build)
        beyond = [
            number
            for number in thresholds
            if reached <= number < min(limit.sizes[index], limits.SIMULATED_ELEMENTS // 4)
        ]
        if beyond:
            size = min(max(beyond) * 9 // 8 + 3, limit.sizes[index])
            yield from filter(None, [stand_in(limit.resized(index, size), partial(_has_size, index, size))])


def _has_size(index: int, size: int, case: Case) -> bool:
    return case.sizes[index] == size


def _compared_constants(module: Module) -> Iterator[int]:
    compared = {name for op in module.ops if op.name in _COMPARING for name in op.operands}
    for op in module.ops:
        if op.name == "arith.constant" and op.results[0] in compared and op.types[-1].element.startswith("i"):
            yield from () if (value := op.attributes["value"]) is None else [int(value)]
