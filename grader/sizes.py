"""Finds the sizes at which a candidate starts to behave differently, so that those get simulated too."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial

from triton_mutate.grader import limits
from triton_mutate.grader.simulator.ir import Module
from triton_mutate.grader.simulator.kernel import Executable
from triton_mutate.grader.trace import Launch, Trace
from triton_mutate.grader.verdict import Undecided
from triton_mutate.seeds import Case, Spec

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


def shrink(case: Case, is_alike: Callable[[Case], bool]) -> Case | None:
    """Halve sizes, the largest first, while the case stays alike and is not yet cheap. None if it stays too large."""
    free = set(range(len(case.sizes)))
    while free and _work(case) > _CHEAP:
        index = max(free, key=lambda each: case.sizes[each])
        size = case.sizes[index]
        # Keep the remainder that alignment and evenness depend on. Else try just over half, then half.
        halves = (size - size // 512 * 256, size // 2 + 16, size // 2)
        options = (case.resized(index, half) for half in dict.fromkeys(halves) if 0 < half < size * 0.8)
        if smaller := next(filter(is_alike, options), None):
            case = smaller
        else:
            free.remove(index)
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
    if not (case := shrink(half, is_capped)):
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
            yield from filter(None, [shrink(limit.resized(index, size), partial(_has_size, index, size))])


def _has_size(index: int, size: int, case: Case) -> bool:
    return case.sizes[index] == size


def _compared_constants(module: Module) -> Iterator[int]:
    compared = {name for op in module.ops if op.name in _COMPARING for name in op.operands}
    for op in module.ops:
        if (
            op.name == "arith.constant"
            and op.results[0] in compared
            and (found := re.match(r" (?:dense<)?(\d+)>? :", op.text))
        ):
            yield int(found[1])
