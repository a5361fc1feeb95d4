"""Cases that any launcher should meet, whatever it does: what a list written for the seed tends to lack."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from triton_mutate.search.cases import BROADCAST, DENSE, STEPPED, TRANSPOSED, Case, Coordinate, Layout, Tensor
from triton_mutate.search.domain import Inputs
from triton_mutate.search.values import Coincidences, Extremes, Independent, Magnitudes, Outliers, Values

_ROWS = 8  # so that each kind of row has a turn
_MOST_WORK = 2**18
_NEIGHBOURS = (64, 100, 128, 127, 48, 33)  # alike in their bit length, their next power of two, or their remainder


def twins(domain: Inputs, listed: Sequence[Case]) -> Iterator[Case]:
    """The first case's shapes again, under each value of each option. They also show what was cached by shape."""
    first = listed[0]
    same_sizes = [case.changed(dict(enumerate(first.sizes))) for case in listed if case.build is first.build]
    cases = [first.changed(change) for change in _untried_options(domain, listed)]
    if len(whole := {name: values for name, values in domain.options.items() if type(values[0]) is int}) > 1:
        cases.append(first.changed({name: max(value or 0 for value in values) for name, values in whole.items()}))
    if len(free := domain.any_strides) > 1:  # a kernel may treat arguments that are alike apart
        longer = max((case for case in listed if domain.work(case) <= _MOST_WORK // 16), key=domain.work, default=first)
        cases += [longer.changed(dict.fromkeys(free, BROADCAST)), first.changed(dict.fromkeys(free, TRANSPOSED))]
    for differs, same in ((_dtypes, _shapes), (_strides, _dtypes)):
        if not any(differs(case) != differs(first) for case in cases):
            unlike = (case for case in same_sizes if domain.contains(case) and differs(case) != differs(first))
            cases += [case for case in unlike if (same(case), _shapes(case)) == (same(first), _shapes(first))][:1]
    return filter(domain.contains, cases)


def _untried_options(domain: Inputs, listed: Sequence[Case]) -> Iterator[dict[Coordinate, Any]]:
    """The values that no listed case has. Layouts share cases, but no two arguments of one have the same."""
    layouts: dict[str, list[Any]] = {}
    for name, values in domain.options.items():
        tried = [case.settings.get(name) for case in listed]
        ends = (values[0], values[-1]) if isinstance(values, range) else values
        more = _layouts_of_rank(listed[0], name) if name in domain.any_strides else ()
        untried = [value for value in (*ends, *more) if value not in tried]
        if isinstance(values[-1], Layout):
            turn = len(layouts) % max(len(untried), 1)
            layouts[name] = untried[turn:] + untried[:turn]
        else:
            for value in untried:
                yield {name: value}
    for together in itertools.zip_longest(*layouts.values()):
        yield {name: layout for name, layout in zip(layouts, together, strict=True) if layout}


def _layouts_of_rank(case: Case, option: str) -> list[Layout]:
    """With more than two dimensions: each inner one broadcast, and each as the slowest."""
    pairs = zip(*(case.changed({option: layout}).tensors.values() for layout in (DENSE, STEPPED)), strict=True)
    rank = max((len(one.shape) for one, other in pairs if one != other), default=0)
    inner = range(1 - rank, -1)
    slowest = (Layout(order=(axis, *(other for other in range(-rank, 0) if other != axis))) for axis in inner)
    return [*(Layout(broadcast=axis) for axis in inner), *slowest]


def rare_values(domain: Inputs, listed: Sequence[Case]) -> Iterator[Case]:
    """Each float argument in turn gets values that no distribution gives, in listed shapes that need no recording."""
    first = listed[0]
    cheap = (case for case in listed if domain.work(case) <= _MOST_WORK and not _is_broadcast(case))
    plain = [with_ordinary_values(case, first) for case in cheap]
    for name in domain.free_tensors(first):
        tiny = Extremes(max(1 / domain.magnitude, 1e-30))
        # A small float, such as an epsilon, matters beside small values.
        least: list[dict[Coordinate, Any]] = [
            {option: min(values)} for option, values in domain.options.items() if isinstance(values[0], float)
        ]
        for change in least:
            yield first.changed(change).with_values(name, Magnitudes(tiny.magnitude, 1, by_row=True))
        for number, dtype in enumerate(dict.fromkeys(case.tensors[name].dtype for case in plain)):
            alike = [case for case in plain if case.tensors[name].dtype == dtype]
            shapes = {case.key: case.tensors[name].drawn_shape for case in alike}
            small = min(alike, key=lambda case: (not _has_rows(shapes[case.key]), domain.work(case)))
            longest = max(alike, key=lambda case: shapes[case.key][-1])
            largest = min(domain.magnitude, float(ml_dtypes.finfo(np.dtype(dtype)).max))
            kinds: list[tuple[Case, Values]] = [(small, Extremes(largest)), (small, tiny)]
            kinds += [(small, Coincidences())] * (not number)
            kinds += [(small.changed(change), Coincidences()) for change in least if dtype == "float16"]
            kinds += [(longest, Outliers(min(domain.magnitude, 6e4)))] * (not number or dtype == "float16")
            yield from (case.with_values(name, values) for case, values in kinds)


def neighbours(domain: Inputs, first: Case) -> Iterator[Case]:
    """Cases that differ in one thing alone, and that a cache may take for the same. Their order matters."""
    changes: list[dict[Coordinate, Any]] = [{name: size} for name in domain.bounds(first) for size in _NEIGHBOURS]
    for name, values in domain.options.items():
        if name not in domain.value_options and not isinstance(values, range):
            changes += [{name: value} for value in values]
    return filter(domain.contains, map(first.changed, changes))


def with_ordinary_values(case: Case, first: Case) -> Case:
    """Before one argument gets rare values, so that no product of two overflows."""
    return case.changed({name: value for name, value in first.settings.items() if isinstance(value, Independent)})


def stretched(domain: Inputs, first: Case, tried: Sequence[Case], most: int) -> Iterator[Case]:
    """Each size that no case has made so long yet, with the others short."""
    if not domain.options:
        return
    short = first.changed({index: min(size, 3) for index, size in enumerate(first.sizes)})
    for index, span in domain.bounds(first).items():
        if isinstance(index, int):
            size = min(span[-1], most, *domain.stretch[index : index + 1])
            while size > 2 and not domain.contains(short.resized(index, size)):
                size = size // 2 + 1
            if all(case.sizes[index] < size - 8 for case in tried):
                yield short.resized(index, size)


def _is_broadcast(case: Case) -> bool:
    return any(0 in tensor.strides for tensor in case.tensors.values())


def _has_rows(shape: Sequence[int]) -> bool:
    return shape[-1] > 4 and (int(np.prod(shape[:-1])) >= _ROWS if len(shape) > 1 else shape[0] >= 4 * _ROWS)


def _of_every_tensor(read: Callable[[Tensor], Any]) -> Callable[[Case], list[Any]]:
    return lambda case: [read(tensor) for tensor in case.tensors.values()]


_shapes = _of_every_tensor(lambda tensor: tensor.shape)
_strides = _of_every_tensor(lambda tensor: tensor.strides)
_dtypes = _of_every_tensor(lambda tensor: tensor.dtype)
