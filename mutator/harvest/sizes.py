"""The sizes to try a test or a call at: as small as they can be, and yet no two alike, ragged, and past a tile."""

import itertools
from collections.abc import Iterator

from triton_mutate.search.cases import Case
from triton_mutate.search.inferred import Inferred

_SMALL_WORK = 2**13  # elements, as far as the sizes tell
_MOST_WORK = 2**17
_FEW = 8  # a size up to this counts batches or heads, which no tile covers


def ragged(domain: Inferred) -> Case:
    small = domain.reduced(domain.anchor, _SMALL_WORK)
    case, counts = small, itertools.count(2)
    for index in (index for index, size in enumerate(small.sizes) if size <= _FEW):
        fewest = next(counts)
        fitting = (case.resized(index, size) for size in range(fewest, 2 * _FEW) if size not in case.sizes[:index])
        case = next(filter(domain.contains, fitting), case)
    uneven = domain.uneven(small)
    for index in (index for index, size in enumerate(small.sizes) if size > _FEW):
        case = other if domain.contains(other := case.resized(index, uneven.sizes[index])) else case
    return case


def starts(domain: Inferred) -> list[Case]:
    """From the one that shows most to the one that surely runs."""
    return list(dict.fromkeys([ragged(domain), domain.reduced(domain.anchor, _SMALL_WORK), domain.anchor]))


def stretched(domain: Inferred, base: Case, tile: int) -> Iterator[Case]:
    """One size at a time goes past two tiles: the long ones first. Then each long one is odd."""
    order = sorted(range(len(base.sizes)), key=lambda index: -domain.anchor.sizes[index])
    long = [index for index in order if domain.anchor.sizes[index] > _FEW]
    changes = [(index, domain.sizes[index].ordinary(2 * tile + 1)) for index in long or order[:1]]
    changes += [(index, base.sizes[index] + domain.sizes[index].step) for index in long if base.sizes[index] % 2 == 0]
    changes += [(index, domain.sizes[index].ordinary(min(tile, 128) + 1)) for index in order if index not in long]
    for index, size in changes:
        if size > base.sizes[index] and domain.contains(case := base.resized(index, size)):
            case = domain.reduced(case, 4 * _SMALL_WORK, keep=index)
            if domain.work(case) <= _MOST_WORK:
                yield case
