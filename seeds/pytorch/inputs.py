"""The domain and the cases of an op that is given as a torch function."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from triton_mutate.search.cases import DENSE, SHIFTED, SLICED, STEPPED, TRANSPOSED, Arguments, Case, Layout, Tensor
from triton_mutate.search.domain import Domain
from triton_mutate.search.shrinking import halving, shrink
from triton_mutate.search.values import Normal
from triton_mutate.seeds.families import LAYOUTS, SWEEP, VECTOR_LAYOUTS
from triton_mutate.seeds.pytorch.contents import Along, AnyFloats, Contents, infer_contents
from triton_mutate.seeds.pytorch.shapes import (
    Axis,
    Example,
    Outline,
    Stated,
    infer_sizes,
    shape_with,
    try_outline,
)

# Options that no argument's name can clash with.
_EXAMPLE, _VALUES = "which example", "float values"
# In units of the example's spread.
_SCALES = (Normal(), Normal(0, 5), Normal(3, 1), Normal(-3, 1), Normal(0, 0.01), Normal(0, 60), Normal(-300, 3))
_RAGGED = (37, 21, 13, 7, 5, 3, 2)
_LONG, _LONG_OUTER = 2**15, 2**9  # each step along an axis before the last two may cost a whole tile
_CHEAP, _AFFORDABLE = 2**16, 2**19  # work


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@dataclass(frozen=True)
class _Runnable(Domain):
    """The cases of a domain for which the function runs."""

    outline: Callable[[Case], Outline | None] = lambda case: None

    def contains(self, case: Case) -> bool:
        found = self.outline(case) if super().contains(case) else None
        return found is not None and all(output.numel() < self.max_offset for output in found.outputs)

    def work(self, case: Case) -> int:
        found = self.outline(case)
        return super().work(case) + (found.work // 4 if found else 0)


class FunctionInputs:
    def __init__(
        self,
        function: Callable[..., Any],
        examples: Sequence[Example],
        sizes: Stated,
        values: Mapping[str, Any],
        contiguous: bool,
    ) -> None:
        self.function, self.contiguous = function, contiguous
        self.examples = [{name: _without_values(value) for name, value in one.items()} for one in examples]
        self.sizes = infer_sizes(function, self.examples, sizes)
        self._free = [size for size in self.sizes if not size.choices]
        self._outlines: dict[Any, Outline | None] = {}
        self._ranks = {name: value.dim() for name, value in examples[0].items() if isinstance(value, torch.Tensor)}
        self.scalars = {
            name: tuple(values[name]) if name in values else self._floats_for(name)
            for name, value in examples[0].items()
            if name not in self._ranks and (name in values or isinstance(value, float))
        }
        self.contents: dict[str, Contents] = dict.fromkeys(self._ranks, Normal())  # until a small case is known
        self.domain = self._domain()
        self.first = self._smallest()
        self.contents = infer_contents(function, examples, self._lengths(self.first.settings), values)
        self.first, self.domain = replace(self.first), self._domain()

    def example(self, number: int) -> Case:
        """At its own sizes."""
        options: dict[str, Any] = {_EXAMPLE: number, _VALUES: Normal()}
        options |= {f"{name} layout": DENSE for name, rank in self._ranks.items() if rank}
        options |= {f"size {size.name}": size.seen[number] for size in self.sizes if size.choices}
        given = self.examples[number]
        options |= {name: given[name] if given[name] in all_ else all_[0] for name, all_ in self.scalars.items()}
        return Case(self._build, tuple(size.seen[number] for size in self._free), tuple(options.items()))

    def cases(self, tile: int) -> list[Case]:
        return list({case.key: case for case in self._cases(tile) if case}.values())

    def limits(self) -> list[Case]:
        """The first size at its largest, and then all of them, as far as offsets allow."""
        found = {}
        for count in (1, len(self._free)) if self._free else ():
            case = self.first.changed({index: size.largest for index, size in enumerate(self._free[:count])})
            while not self.domain.contains(case) and (longest := max(case.sizes)) > 1:
                case = case.resized(case.sizes.index(longest), longest // 2)
            found[case.key] = case
        return list(filter(self.domain.contains, found.values()))

    def sweep(self) -> list[Case]:
        cases = (self.example(0).resized(0, size) for size in SWEEP if self._free)
        return list(filter(self.domain.contains, cases))

    def _cases(self, tile: int) -> Iterator[Case | None]:
        first, indices, side = self.first, range(len(self._free)), min(tile, 128)
        short = {index: min(size, 3) for index, size in enumerate(first.sizes)}
        outer = [any(axis < self._ranks[name] - 2 for name, axis in size.factors) for size in self._free]
        inner = [index for index in indices if not outer[index]]
        yield first
        yield self._near(first, dict.fromkeys(indices, 1))
        yield from (self._near(first, {index: 1}) for index in indices)
        tiled = self._near(first, short | {index: (1 + index % 2) * side + 3 + 2 * index for index in inner})
        yield tiled
        yield from (self._near(first, {index: 2 * tile + 7}, keep=index) for index in inner)
        for layouts in () if self.contiguous or not tiled else ((STEPPED, SLICED), (TRANSPOSED, STEPPED)):
            names = [f"{name} layout" for name, rank in self._ranks.items() if rank]
            yield tiled and tiled.changed(dict(zip(names, itertools.cycle(layouts))))
        for one, other in itertools.combinations(indices[-4:] if any(outer) else (), 2):  # `tiled` lacks these
            yield self._near(first, short | {one: side // 4 + 3, other: side + 5}, keep=other, most=_CHEAP)
        for number in range(len(self.examples)):
            own = self.example(number)
            yield self._near(own, dict(enumerate(first.sizes)))
            yield self._near(own, short | {index: 48 + 16 * index for index in inner})
            yield self._near(own, {})
            for index, size in enumerate(self._free):  # long sums of terms of one sign show a narrow accumulator
                long = min(size.largest, _LONG_OUTER if outer[index] else _LONG)
                changes = (short | {index: max((long >> shift) - 3, 1)} for shift in range(0, 8, 2))
                found = (self._near(own.changed({_VALUES: Normal(0.5, 1)}), change, keep=index) for change in changes)
                yield next(filter(None, found), None)

    def _near(
        self, base: Case, sizes: Mapping[int, int], keep: int | None = None, most: int = _AFFORDABLE
    ) -> Case | None:
        """A case that the function takes, with about these sizes, or smaller ones if that is too much work."""
        case = base.changed({index: min(size, self._free[index].largest) for index, size in sizes.items()})
        groups = [range(len(case.sizes)), *([index] for index in range(len(case.sizes)))]
        grown = (
            case.changed({index: case.sizes[index] + more for index in group})
            for more in (0, 1, 2, 4, 8, 16, 64, 256)
            for group in groups
        )
        if not (found := next(filter(self.domain.contains, grown), None)):
            return None

        kept = {} if keep is None else {keep: found.sizes[keep]}

        def holds(other: Case) -> bool:
            return all(other.sizes[index] == size for index, size in kept.items()) and self.domain.contains(other)

        found = shrink(found, holds, halving, lambda other: self.domain.work(other) <= most)
        return found if self.domain.work(found) <= 8 * most else None

    def _smallest(self) -> Case:
        """Ragged, with no two sizes alike, and in the example's order of size."""
        own = self.example(0)
        order = sorted(range(len(own.sizes)), key=lambda index: -own.sizes[index])
        sizes = dict(zip(order, itertools.chain(_RAGGED, itertools.repeat(2)), strict=False))
        if not (found := self._near(own, sizes, most=_CHEAP) or self._near(own, {})):
            raise ValueError("the function takes no sizes that are small enough to simulate; give a smaller example")
        return found

    def _floats_for(self, name: str) -> tuple[float, ...]:
        """Another besides those that were seen, so that no kernel can have the value built in."""
        seen = [example[name] for example in self.examples]
        other = float(f"{0.37 * seen[0]:.3g}")
        return tuple(
            dict.fromkeys(seen + [other] * bool(try_outline(self.function, {**self.examples[0], name: other}, {})))
        )

    def _domain(self) -> Domain:
        options: dict[str, Sequence[Any]] = {_EXAMPLE: tuple(range(len(self.examples))), _VALUES: _SCALES}
        options |= {f"{name} layout": self._layouts(rank) for name, rank in self._ranks.items() if rank}
        options |= {f"size {size.name}": size.choices for size in self.sizes if size.choices}
        free = {name: kind for name, kind in self.contents.items() if isinstance(kind, AnyFloats)}
        scale = max([1, *(abs(kind.mean) + kind.std for kind in free.values())])
        return _Runnable(
            lambda *sizes, **chosen: Case(self._build, sizes, tuple(chosen.items())),
            [size.largest for size in self._free],
            options | self.scalars,
            magnitude=10.0 ** math.ceil(math.log10(scale) + 3),
            fixed=[name for name, rank in self._ranks.items() if name not in free or not rank],
            outline=self.outline,
        )

    def _layouts(self, rank: int) -> Sequence[Layout]:
        return (DENSE, SHIFTED) if self.contiguous else VECTOR_LAYOUTS if rank == 1 else LAYOUTS

    def outline(self, case: Case) -> Outline | None:
        settings = case.settings
        lengths, scalars = self._lengths(settings), {name: settings[name] for name in self.scalars}
        key = settings[_EXAMPLE], *lengths.values(), *scalars.values()
        if key not in self._outlines:
            if len(self._outlines) > 2**14:
                self._outlines.clear()
            self._outlines[key] = try_outline(self.function, self.examples[settings[_EXAMPLE]] | scalars, lengths)
        return self._outlines[key]

    def _lengths(self, settings: Mapping[Any, Any]) -> dict[Axis, int]:
        values = [(size, settings[index]) for index, size in enumerate(self._free)]
        values += [(size, settings[f"size {size.name}"]) for size in self.sizes if size.choices]
        return {axis: factor * value for size, value in values for axis, factor in size.factors.items()}

    def _build(self, *sizes: int, **options: Any) -> Arguments:
        example, lengths = self.examples[options[_EXAMPLE]], self._lengths({**dict(enumerate(sizes)), **options})
        shapes = {name: shape_with(name, example[name], lengths) for name in self._ranks}

        def tensor(name: str) -> Tensor:
            kind = self.contents[name]
            if isinstance(kind, Along):
                kind = kind.within(shapes[kind.axis[0]][kind.axis[1]])
            values = kind.like(options[_VALUES]) if isinstance(kind, AnyFloats) else kind
            return Tensor(shapes[name], dtype_name(example[name].dtype), options.get(f"{name} layout", DENSE), values)

        return {name: tensor(name) if name in shapes else options.get(name, value) for name, value in example.items()}


def _without_values(argument: Any) -> Any:
    return argument.detach().to("meta") if isinstance(argument, torch.Tensor) else argument
