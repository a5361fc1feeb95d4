"""A domain that nobody declared. It is guessed from the sizes that some calls had, and says how far a case strays."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from triton_mutate.search.cases import Arguments, Case, Coordinate
from triton_mutate.search.domain import Inputs

_LADDER = (130, 520, 1030, 4100, 16400, 66000)  # just past the usual caps on a block, and the limit of a grid's y
_LARGEST = 2**17


@dataclass(frozen=True)
class Size:
    name: str
    value: int  # in the call that the others start from
    seen: tuple[int, ...]
    is_free: bool = False  # such as a batch or a length, which has any value in real use
    step: int = 1  # it must be a multiple of this

    @property
    def granule(self) -> int:
        """What all its values were multiples of, so that the code may rely on it."""
        return self.step if self.is_free else math.lcm(self.step, math.gcd(16, *self.seen))

    def strangeness(self, value: int) -> float:
        """0 for a value that the code surely means to take, and about 2 for one that it may well not."""
        if value in self.seen:
            return 0
        if self.is_free:
            return 0.5 * (value == 1) + 0.5 * (value > 2**16)
        is_power = all(seen & (seen - 1) == 0 for seen in self.seen) and value & (value - 1) != 0
        ragged = 0.5 * is_power if value % self.granule == 0 else 1 + value % 2
        tiny = (value < min(8, *self.seen)) * (1 + (min(self.seen) >= 16))  # a norm of two elements is all rounding
        return ragged + tiny + 1.5 * (value > 4 * max(*self.seen, 64))

    def ordinary(self, least: int) -> int:
        """The first odd multiple of its granule from `least` on."""
        return (-(-least // self.granule) | 1) * self.granule


class Inferred(Inputs):
    def __init__(
        self,
        sizes: Sequence[Size],
        work: Callable[[Sequence[int]], int],
        allows: Callable[[Sequence[int]], bool] = lambda sizes: True,
    ) -> None:
        self.sizes, self._work, self._allows = sizes, work, allows
        self.options: Mapping[str, Sequence[Any]] = {}
        self.magnitude = 0.0
        self.anchor = Case(self._build, tuple(size.value for size in sizes), ())

    def _build(self, *sizes: int, **options: Any) -> Arguments:
        return {size.name: value for size, value in zip(self.sizes, sizes, strict=True)}

    def contains(self, case: Case) -> bool:
        fits = all(value > 0 and value % size.step == 0 for size, value in zip(self.sizes, case.sizes, strict=True))
        return fits and self._allows(case.sizes)

    def bounds(self, case: Case) -> dict[Coordinate, range]:
        return {index: range(size.step, _LARGEST, size.step) for index, size in enumerate(self.sizes)}

    def work(self, case: Case) -> int:
        return self._work(case.sizes)

    def _any(self, rng: np.random.Generator) -> Case:
        return self.anchor

    def strangeness(self, case: Case) -> float:
        return sum(size.strangeness(value) for size, value in zip(self.sizes, case.sizes, strict=True))

    def reduced(self, case: Case, most_work: int, keep: int | None = None) -> Case:
        """With its largest sizes halved, as far as it takes and they stay ordinary. `keep` is left alone."""
        while self.work(case) > most_work:
            halves = []
            for index, (size, value) in enumerate(zip(self.sizes, case.sizes, strict=True)):
                unit = math.lcm(size.step, math.gcd(16, value))
                half = -(-value // 2 // unit) * unit
                least = 2 if size.is_free else min(16, *size.seen)
                if index != keep and least <= half < value and self.contains(smaller := case.resized(index, half)):
                    halves.append((value, -index, smaller))
            if not halves:
                break
            case = max(halves, key=lambda half: half[:2])[2]
        return case

    def uneven(self, case: Case) -> Case:
        """All at once: no size is 1, none is a power of two if it may be ragged, and no two are equal."""
        for index, size in enumerate(self.sizes):
            others = {*case.sizes[:index], *case.sizes[index + 1 :]}
            start = case.sizes[index]
            values = (size.ordinary(least) for least in range(max(start, 2), 2 * start + 4 * size.granule + 8))
            changed = (case.resized(index, value) for value in values if value not in others and value > size.granule)
            case = next(filter(self.contains, changed), case)
        return case

    def neighbours(self, case: Case, tiles: Iterable[int], most_work: int) -> Iterator[Case]:
        """One size at a time: past the largest tile, tiny, ragged, even, and then ever larger."""
        tile = max((tile for tile in tiles if tile <= 2**14), default=64)
        limit = max(32 * most_work, 16 * self.work(case))  # `work` may multiply sizes that no tensor has together

        def steps(size: Size, value: int) -> Iterator[int]:
            yield size.ordinary(max(2 * tile, value) + 1)
            yield size.step if size.is_free or min(size.seen) < 8 else size.granule
            yield (value // size.step + 1 | 1) * size.step
            yield size.ordinary(_LADDER[3]) * size.is_free  # launchers often choose other tiles for many rows
            yield size.step << (value // size.step).bit_length()
            yield 4096 * size.step * size.is_free
            yield 3 * size.step
            yield size.step
            yield from (size.ordinary(rung) for rung in _LADDER if rung > max(2 * tile, value))

        columns = [steps(size, value) for size, value in zip(self.sizes, case.sizes, strict=True)]
        for row in itertools.zip_longest(*columns):
            for index, value in enumerate(row):
                if value and value != case.sizes[index] and self.contains(changed := case.resized(index, value)):
                    changed = self._thinned(self.reduced(changed, most_work, keep=index), limit, keep=index)
                    if self.work(changed) <= limit:
                        yield changed

    def _thinned(self, case: Case, most_work: int, keep: int) -> Case:
        """With its smallest sizes, such as the batch and the heads, as small as they may be, as far as it takes."""
        for index in sorted(range(len(self.sizes)), key=case.sizes.__getitem__):
            thin = case.resized(index, self.sizes[index].step)
            if index != keep and case.sizes[index] <= 16 and self.work(case) > most_work and self.contains(thin):
                case = thin
        return case
