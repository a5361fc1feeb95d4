"""A parametrized test at other sizes. The test keeps its tensors related, and its own reference judges."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from triton_mutate.mutator.harness.runner import Runner
from triton_mutate.mutator.probes import names
from triton_mutate.mutator.probes.literals import NoLiteral, Path, leaves, literal, name_of, with_leaves
from triton_mutate.search.cases import Case
from triton_mutate.search.inferred import Inferred, Size


def _are_boundaries(value: Any) -> bool:
    """Such as `cu_seqlens`."""
    is_numbers = type(value) in (list, tuple) and len(value) > 1 and all(type(item) is int for item in value)
    return is_numbers and value[0] == 0 and value[-1] > 4 and list(value) == sorted(value)


def _at_least_three(boundaries: Any) -> Any:
    """Packed sequences, since one alone shows little."""
    return type(boundaries)(
        [*boundaries, *(boundaries[-1] + more for more in (70, 107)[: max(4 - len(boundaries), 0)])]
    )


def _sizes_in(parameters: dict[str, Any]) -> dict[Path, int]:
    """Boundaries give the lengths between them."""
    found: dict[Path, int] = {}
    for name, value in parameters.items():
        if _are_boundaries(value):
            lengths = (end - start for start, end in itertools.pairwise(value))
            found |= {(name, index): length for index, length in enumerate(lengths) if length}
        else:
            found |= {path: leaf for path, leaf in leaves(value, (name,)) if names.may_be_size(name, leaf)}
    return found


def _product(parameters: dict[str, Any]) -> int:
    """About how large its tensors are. Of several shapes the largest counts."""
    groups: dict[Path, list[int]] = defaultdict(list)
    for path, size in _sizes_in(parameters).items():
        groups[path[:-1]].append(size)
    scalars = math.prod(groups.pop((), []))
    shapes = (
        sum(sizes) if _are_boundaries(parameters[path[0]]) else math.prod(sizes) for path, sizes in groups.items()
    )
    return scalars * max(shapes, default=1)


def _settings(parameters: dict[str, Any]) -> set[tuple[str, str]]:
    """All about a case but its sizes."""
    blank = with_leaves(parameters, dict.fromkeys(_sizes_in(parameters), 1))
    return {
        (name, f"{min(len(value), 3)} boundaries" if _are_boundaries(parameters[name]) else repr(value))
        for name, value in blank.items()
    }


class VariedTest:
    """One case of a test function, and the sizes in its parameters."""

    def __init__(self, runner: Runner, test: str, siblings: Sequence[str]) -> None:
        self.test, self.given = test, dict(runner.parameters_of(test))
        self.own = {
            name: _at_least_three(value) if _are_boundaries(value) else value for name, value in self.given.items()
        }
        cases = [_sizes_in(runner.parameters_of(sibling)) for sibling in siblings]
        own = _sizes_in(self.own)
        self._slots = self._tied(own)
        sizes = [self._size(paths[0], own[paths[0]], cases) for paths in self._slots]
        grouped = [index for index, size in enumerate(sizes) if names.is_grouped(size.name)]
        self._dividing = [
            (a, b)
            for a, b in itertools.permutations(grouped, 2)
            if all(case.get(self._slots[b][0], 0) % case.get(self._slots[a][0], 1) == 0 for case in cases)
        ]
        self.domain = Inferred(sizes, lambda sizes: _product(self._at(sizes)), self._divide)

    def _tied(self, own: dict[Path, int]) -> list[list[Path]]:
        """Equal numbers in different shapes are one size. Those that have names of their own are not."""
        slots: list[list[Path]] = []
        for path, value in own.items():
            alike = (
                paths
                for paths in slots
                if own[paths[0]] == value > 1
                and all(other[:-1] != path[:-1] and not _are_boundaries(self.own[other[0]]) for other in paths)
                and not _are_boundaries(self.own[path[0]])
            )
            if paths := next(alike, None):
                paths.append(path)
            else:
                slots.append([path])
        return slots

    def _size(self, path: Path, value: int, cases: Sequence[dict[Path, int]]) -> Size:
        given = self.own[path[0]]
        if len(path) == 1:
            is_free = names.is_free(path[0])
        else:
            is_free = _are_boundaries(given) or (path[-1] == 0 and "shape" in path[0].lower())
        seen = {case[path] for case in cases if path in case}
        return Size(name_of(path), value, tuple(sorted({value, *seen})), is_free)

    def _divide(self, sizes: Sequence[int]) -> bool:
        return all(sizes[b] % sizes[a] == 0 for a, b in self._dividing)

    def _at(self, sizes: Sequence[int]) -> dict[str, Any]:
        changes = {path: size for paths, size in zip(self._slots, sizes, strict=True) for path in paths}
        for name, value in self.own.items():
            if _are_boundaries(value):
                lengths = [changes.get((name, index), 0) for index in range(len(value) - 1)]
                changes[name,] = type(value)(itertools.accumulate(lengths, initial=0))
        return with_leaves(self.own, changes)

    def parameters(self, case: Case) -> dict[str, Any]:
        return self._at(case.sizes)

    def is_given(self, case: Case) -> bool:
        """Whether the suite has this very case."""
        return case.sizes == self.domain.anchor.sizes and repr(self.own) == repr(self.given)

    def describe(self, case: Case) -> str:
        def shown(value: Any) -> str:
            try:
                return literal(value, set())
            except NoLiteral:
                return getattr(value, "__name__", f"<{type(value).__name__}>")

        arguments = ", ".join(f"{name}={shown(value)}" for name, value in self.parameters(case).items())
        return f"{self.test.partition('[')[0]}({arguments})"


def by_function(tests: Sequence[str]) -> dict[str, list[str]]:
    functions = defaultdict(list)
    for test in tests:
        functions[test.partition("[")[0]].append(test)
    return functions


def variants(runner: Runner, cases: Sequence[str], siblings: Sequence[str]) -> Iterator[VariedTest]:
    """Of one function's `cases`, the smallest, and then those that add the most settings that are no sizes."""
    ordered = sorted(cases, key=lambda test: _product(runner.parameters_of(test)))
    left = {test: _settings(runner.parameters_of(test)) for test in ordered}
    covered: set[tuple[str, str]] = set()
    test = ordered[0]
    while True:
        yield VariedTest(runner, test, siblings)
        covered |= left.pop(test)
        test = max(left, key=lambda test: len(left[test] - covered), default="")
        if not test or left[test] <= covered:
            return
