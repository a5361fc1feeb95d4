"""Cases that any launcher should meet, whatever it does: what a list written for the seed tends to lack."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from triton_mutate.ir.dtypes import is_float
from triton_mutate.search.cases import Case, Coordinate, Layout, Tensor
from triton_mutate.search.domain import STRETCH, Inputs
from triton_mutate.search.values import Coincidences, Extremes, Independent, Outliers, Values

_ROWS = 8  # so that each kind of row has a turn
_MOST_WORK = 2**18


def twins(domain: Inputs, listed: Sequence[Case]) -> Iterator[Case]:
    """The first case's shapes again, under each value of each option. They also show what was cached by shape."""
    first = listed[0]
    same_sizes = [case.changed(dict(enumerate(first.sizes))) for case in listed if case.build is first.build]
    cases = [first.changed(change) for change in _untried_options(domain, listed)]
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
        untried = [value for value in ends if value not in tried]
        if isinstance(values[-1], Layout):
            turn = len(layouts) % max(len(untried), 1)
            layouts[name] = untried[turn:] + untried[:turn]
        else:
            for value in untried:
                yield {name: value}
    for together in itertools.zip_longest(*layouts.values()):
        yield {name: layout for name, layout in zip(layouts, together, strict=True) if layout}


def rare_values(domain: Inputs, listed: Sequence[Case]) -> Iterator[Case]:
    """Each float argument in turn gets values that no distribution gives, in listed shapes that need no recording."""
    first = listed[0]
    # The other arguments get ordinary values, so that no product of two overflows.
    ordinary = {name: value for name, value in first.settings.items() if isinstance(value, Independent)}
    plain = [case.changed(ordinary) for case in listed if domain.work(case) <= _MOST_WORK and not _is_broadcast(case)]
    for name, tensor in first.tensors.items() if domain.magnitude else ():
        if not is_float(np.dtype(tensor.dtype)) or name in domain.fixed:
            continue
        for number, dtype in enumerate(dict.fromkeys(case.tensors[name].dtype for case in plain)):
            alike = [case for case in plain if case.tensors[name].dtype == dtype]
            shapes = {case.key: case.tensors[name].shape for case in alike}
            small = min(alike, key=lambda case: (not _has_rows(shapes[case.key]), domain.work(case)))
            longest = max(alike, key=lambda case: shapes[case.key][-1])
            largest = min(domain.magnitude, float(ml_dtypes.finfo(np.dtype(dtype)).max))
            kinds: list[tuple[Case, Values]] = [(small, Extremes(largest)), (small, Extremes(1e-12))]
            kinds += [(small, Coincidences())] * (not number)
            kinds += [(longest, Outliers(min(domain.magnitude, 6e4)))] * (not number or dtype == "float16")
            yield from (case.with_values(name, values) for case, values in kinds)


def stretched(domain: Inputs, first: Case, tried: Sequence[Case]) -> Iterator[Case]:
    """Each size that no case has made long yet, with the others short."""
    if not domain.options:
        return
    short = first.changed({index: min(size, 3) for index, size in enumerate(first.sizes)})
    for index, span in domain.bounds(first).items():
        if isinstance(index, int):
            size = min(span[-1], domain.stretch[index] if domain.stretch else STRETCH)
            if all(case.sizes[index] < size - 8 for case in tried) and domain.contains(short.resized(index, size)):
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
