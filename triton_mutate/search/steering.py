"""Proposes cases that may make some code choose differently, and moves other cases to where it does."""

import bisect
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from triton_mutate.search.cases import PADDED, Case, Coordinate, Layout
from triton_mutate.search.domain import Inputs
from triton_mutate.search.values import Near

Change = dict[Coordinate, Any]
_MOST_REMAINDERS = 6


def around(domain: Inputs, anchor: Case, thresholds: Iterable[int]) -> Iterator[Change]:
    """Each size, all the sizes, and the number of elements, on both sides of each threshold."""
    for threshold in thresholds:
        for size in (threshold + 1, threshold, threshold - 1, threshold + threshold // 8 | 1):
            yield from ({name: size} for name in domain.bounds(anchor))
            yield dict.fromkeys(range(len(anchor.sizes)), size)
        for name, index in _ways_to_resize(anchor):
            yield {index: _to_reach(anchor, name, index, threshold) + 1}


def remainders(domain: Inputs, anchor: Case, moduli: Iterable[int], constants: Collection[int]) -> Iterator[Change]:
    """Each size at a multiple of each modulus, and at any remainder that the code mentions."""
    for modulus in moduli:
        mentioned = sorted((constant for constant in constants if 1 < constant < modulus), reverse=True)
        for remainder in dict.fromkeys([0, *mentioned[:_MOST_REMAINDERS], 1, modulus - 1]):
            sizes = {name: _congruent(anchor.settings[name], remainder, modulus) for name in domain.bounds(anchor)}
            yield from ({name: size} for name, size in sizes.items())
            yield {name: size for name, size in sizes.items() if isinstance(name, int)}
            for tensor, index in _ways_to_resize(anchor):
                for size in _to_leave(anchor, tensor, index, remainder, modulus):
                    yield {index: size}
            for side, index in _derived_sides(anchor):
                least = _congruent(side(anchor.sizes[index]), remainder, modulus)
                for wanted in range(least, least + 16 * modulus, modulus):  # a side may skip some sizes
                    if side(size := 1 + bisect.bisect_left(range(1, 2**16), wanted, key=side)) == wanted:
                        yield {index: size}
                        break


def other_options(domain: Inputs, anchor: Case) -> Iterator[Change]:
    """One option at a time, and all the sizes equal."""
    for name, values in domain.options.items():
        if name not in domain.value_options:
            for value in (values[0], values[-1]) if isinstance(values, range) else values:
                yield {name: value}
    yield dict.fromkeys(range(len(anchor.sizes)), min(anchor.sizes, default=1))


def other_strides(domain: Inputs, thresholds: Iterable[int]) -> Iterator[Change]:
    """Strides on both sides of each threshold."""
    steps = [step for threshold in thresholds if threshold < 2**16 for step in (threshold, threshold + 1)]
    for name, step in itertools.product(domain.any_strides, steps):
        yield {name: Layout(step=step)}


def alignments(domain: Inputs) -> Iterator[Change]:
    """Each argument dense, and aligned to more than an element but less than a vector load needs."""
    for name, offset in itertools.product(domain.any_strides, (2, 4)):
        yield {name: Layout(offset=offset)}


def padded_ones(domain: Inputs, anchor: Case) -> Iterator[Change]:
    """Each size at 1, in slices of larger tensors. torch calls some of these contiguous, whatever that stride is."""
    for index in range(len(anchor.sizes)) if domain.any_strides else ():
        change: Change = dict.fromkeys(domain.any_strides, PADDED)
        yield change | {index: 1}


def pairs_of_options(domain: Inputs, anchor: Case) -> Iterator[Change]:
    """Every pair of values of the options that change a shape or a dtype, since a table may be keyed by two."""

    def forms(case: Case) -> list[Any]:
        return [(tensor.shape, tensor.dtype) for tensor in case.tensors.values()]

    listed = {name: values for name, values in domain.options.items() if not isinstance(values, range)}
    names = [name for name, values in listed.items() if forms(anchor.changed({name: values[-1]})) != forms(anchor)]
    for first, second in itertools.combinations(names[:3], 2):
        for one, other in itertools.product(listed[first], listed[second]):
            yield {first: one, second: other}


def many_tiles(anchor: Case, side: int) -> Iterator[Change]:
    """Each size a little over 33 tiles, and the others over one: groups of tiles, of any usual number, end ragged."""
    for index in range(len(anchor.sizes)):
        change: Change = dict.fromkeys(range(len(anchor.sizes)), side + 1)
        yield change | {index: 33 * side + 3}


def ladder(domain: Inputs, anchor: Case) -> Iterator[Change]:
    """Each size, and all the sizes, in steps of less than half an octave. Every third step is a power of two."""
    bounds = domain.bounds(anchor)
    ones: Change = dict.fromkeys(range(len(anchor.sizes)), 1)
    for step in range(3 * 31):
        size = round(2 ** (step / 3)) | bool(step % 3)
        yield from ({name: size} for name, span in bounds.items() if size in span)
        yield dict.fromkeys(range(len(anchor.sizes)), size)
        if size < math.prod(anchor.sizes):  # so that there are fewer elements than any one size of the anchor allows
            yield ones | {len(anchor.sizes) - 1: size}


def near_floats(domain: Inputs, floats: Iterable[float]) -> Iterator[Near]:
    """Values on both sides of each float, and then halfway between each two."""
    usable = sorted(value for value in floats if 1e-35 < value < domain.magnitude / 2)
    beside = [value * factor for value in usable for factor in (1.1, 0.9)]
    between = [math.sqrt(low * high) for low, high in itertools.pairwise(usable)]
    for centres in filter(None, (between, beside)):
        yield Near(tuple(sign * centre for centre in centres for sign in (1, -1)))


class Region:
    """The cases for which some code makes one choice, such as `n % 1024 == 0`.

    A fault that sits behind the choice may need a certain input as well, such as a stride of 2. So `transport` takes a
    case that has the stride, and changes as little of it as it must for the choice to go that way.
    """

    def __init__(self, witnesses: Sequence[Case], holds: Callable[[Case], bool], moduli: Iterable[int]) -> None:
        self._witnesses, self._holds = witnesses, holds
        self._moduli = sorted(moduli, reverse=True)[:3]
        self._deciding: list[Coordinate] = []  # the coordinates that it took last time
        self._counted = ""  # or the tensor whose number of elements it took

    def transport(self, case: Case) -> Case | None:
        witnesses = [witness for witness in self._witnesses if witness.build is case.build]
        if not witnesses:
            return None
        witness = min(witnesses, key=lambda witness: _distance(witness, case, self._deciding))
        wanted = witness.settings
        change = {name: wanted[name] for name in self._deciding}
        is_enough = bool(change) and self._holds(case.changed(change))
        if not is_enough or sum(isinstance(name, int) for name in change) > 1:
            options: Change = {name: value for name, value in change.items() if isinstance(name, str)}
            if self._deciding != list(options) and (resized := self._by_elements(case.changed(options), witness)):
                return resized
        if not is_enough:
            change = {name: value for name, value in wanted.items() if value != case.settings[name]}
            for name in sorted(change, key=lambda name: isinstance(name, int)):
                fewer = {other: value for other, value in change.items() if other != name}
                change = fewer if self._holds(case.changed(fewer)) else change
            if len(change) <= len(self._deciding) or not self._deciding:
                self._deciding = list(change)
        nearer = (case.changed(with_remainders(change, case, modulus)) for modulus in self._moduli)
        return next(filter(self._holds, nearer), case.changed(change))

    def by_layout(self, cases: Sequence[Case]) -> Iterator[Case]:
        """The cases at their own sizes, if one layout is enough to bring the first of them in."""
        settings = (pair for witness in self._witnesses for pair in witness.settings.items())
        layouts = dict.fromkeys(pair for pair in settings if isinstance(pair[1], Layout))
        for name, layout in layouts if cases else ():
            if name in cases[0].settings and self._holds(cases[0].changed({name: layout})):
                return filter(self._holds, (case.changed({name: layout}) for case in cases))
        return iter(())

    def _by_elements(self, case: Case, witness: Case) -> Case | None:
        """Give some tensor as many elements as the witness's has, or a like remainder, by changing the least size."""
        for name, index in sorted(_ways_to_resize(case), key=lambda way: (way[0] != self._counted, case.sizes[way[1]])):
            numel = witness.tensors[name].numel
            sizes = [size for modulus in self._moduli for size in _to_leave(case, name, index, numel, modulus)]
            below = _to_reach(case, name, index, numel)
            if found := next(
                filter(self._holds, (case.resized(index, size) for size in (*sizes, below, below + 1))), None
            ):
                self._counted = name
                return found
        return None


def _ways_to_resize(case: Case) -> list[tuple[str, int]]:
    """Each tensor whose number of elements is a product, with each size that it grows with."""
    ways = {
        (tensor.numel, index): name
        for index, size in enumerate(case.sizes)
        for name, tensor in case.tensors.items()
        if len(tensor.shape) > 1 and tensor.numel != case.resized(index, size + 128).tensors[name].numel
    }
    return [(name, index) for (_, index), name in ways.items()]


def _derived_sides(case: Case) -> list[tuple[Callable[[int], int], int]]:
    """Each side of a tensor that grows with a size but is not that size, as a function of it, with its position."""

    def side(index: int, name: str, axis: int, size: int) -> int:
        return case.resized(index, size).tensors[name].shape[axis]

    found = {
        (index, longer): partial(side, index, name, axis)
        for index, size in enumerate(case.sizes)
        for name, tensor in case.resized(index, size + 129).tensors.items()
        for axis, longer in enumerate(tensor.shape)
        if longer not in (size + 129, case.tensors[name].shape[axis])
    }
    return [(function, index) for (index, _), function in found.items()]


def _to_reach(case: Case, name: str, index: int, numel: int) -> int:
    return numel * case.sizes[index] // case.tensors[name].numel


def _to_leave(case: Case, name: str, index: int, remainder: int, modulus: int) -> list[int]:
    """The next size, if there is one, at which the tensor's number of elements leaves this remainder."""
    size = case.sizes[index]
    per_unit = case.tensors[name].numel // size
    common = math.gcd(per_unit, modulus)
    if remainder % common:
        return []
    period = modulus // common
    return [_congruent(size, remainder // common * pow(per_unit // common, -1, period), period)]


def with_remainders(change: Change, case: Case, modulus: int) -> Change:
    """The change, but with sizes that are near the case's own and leave the same remainders."""
    return {
        name: _congruent(case.sizes[name], value, modulus) if isinstance(name, int) else value
        for name, value in change.items()
    }


def _congruent(near: int, like: int, modulus: int) -> int:
    """A size with the remainder of `like`. A large one goes down and not up, since it may be at its limit."""
    above = near + (like - near) % modulus
    return above - modulus if above > near > max(16 * modulus, 2**12) else above


def _distance(witness: Case, case: Case, deciding: Sequence[Coordinate]) -> tuple[int, float]:
    """Sizes that are as odd or as even as the case's come first, since masks and alignment depend on that."""
    pairs = [(size, case.sizes[index]) for index, size in enumerate(witness.sizes) if index in deciding or not deciding]
    return sum(a % 2 != b % 2 for a, b in pairs), sum(abs(math.log(a / b)) for a, b in pairs)
