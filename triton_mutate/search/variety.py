"""Cases that any launcher should meet, whatever it does: what a list written for the seed tends to lack."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from triton_mutate.search.cases import Case, Coordinate, Layout, Tensor
from triton_mutate.search.domain import Inputs


def twins(domain: Inputs, listed: Sequence[Case]) -> Iterator[Case]:
    """The first case's shapes again with other strides, dtypes and scalars. They show what was cached by shape."""
    first = listed[0]
    same_sizes = [case.changed(dict(enumerate(first.sizes))) for case in listed if case.build is first.build]
    changes = [_different_layouts(domain), *_other_scalars(domain, listed)]
    cases = [first.changed(change) for change in changes if change]
    for differs, same in ((_dtypes, _shapes), (_strides, _dtypes)):
        if not any(differs(case) != differs(first) for case in cases):
            unlike = (case for case in same_sizes if domain.contains(case) and differs(case) != differs(first))
            cases += [case for case in unlike if (same(case), _shapes(case)) == (same(first), _shapes(first))][:1]
    return filter(domain.contains, cases)


def _different_layouts(domain: Inputs) -> dict[Coordinate, Any]:
    """No two arguments have the same layout, so that none can be read with another's strides."""
    layouts = {name: values[1:] for name, values in domain.options.items() if isinstance(values[-1], Layout)}
    return {name: values[number % len(values)] for number, (name, values) in enumerate(layouts.items())}


def _other_scalars(domain: Inputs, listed: Sequence[Case]) -> Iterator[dict[Coordinate, Any]]:
    """Each number that an option names, or that ends its range, if no listed case has it."""
    for name, values in domain.options.items():
        if isinstance(values[0], int | float):
            wanted = (values[0], values[-1]) if isinstance(values, range) else values
            for value in wanted:
                if all(case.settings.get(name) != value for case in listed):
                    yield {name: value}


def _each_tensor(read: Callable[[Tensor], Any]) -> Callable[[Case], list[Any]]:
    return lambda case: [read(tensor) for tensor in case.tensors.values()]


_shapes = _each_tensor(lambda tensor: tensor.shape)
_strides = _each_tensor(lambda tensor: tensor.strides)
_dtypes = _each_tensor(lambda tensor: tensor.dtype)
