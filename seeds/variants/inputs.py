"""A variant's tensors. Each is drawn so that the op gets what its own case would have given it.

A case that shows a fault in `softmax(x)` with rows near -300 must have columns near +300 in `softmax(-x.T)`.
"""

import copy
import inspect
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from triton_mutate.base.views import Shape
from triton_mutate.search.cases import DENSE, Tensor
from triton_mutate.search.values import Independent, Normal, Values
from triton_mutate.seeds.variants.variation import Input

LARGEST_HALF = 65504
_FOLDED_ABOVE = 6e4  # rounding this to bf16 leaves it within fp16's range


def _inverse(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(np.argsort(axes).tolist())


def _permuted(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple(shape[axis] for axis in axes) if len(axes) == len(shape) else shape


@dataclass(frozen=True)
class _Undone:
    """Values that become `values` once the input's changes are made."""

    values: Any
    given: Input

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        own = _permuted(shape, self.given.axes)
        drawn = self._elementwise(np.broadcast_to(self.values(rng, own), own))
        return drawn.transpose(_inverse(self.given.axes)) if len(self.given.axes) == len(shape) else drawn

    def _elementwise(self, drawn: np.ndarray) -> np.ndarray:
        if self.given.halved:  # those that are too large keep their digits
            drawn = np.where(abs(drawn) > _FOLDED_ABOVE, np.frexp(drawn)[0] * 2**15, drawn)
        return -drawn if self.given.negated else drawn

    def __str__(self) -> str:
        values, given = self.values, self.given
        if isinstance(values, Normal) and not (given.halved and abs(values.mean) + 8 * values.std > _FOLDED_ABOVE):
            return str(Normal(0 - values.mean if given.negated else values.mean, values.std))
        text = values.__name__.strip("_").replace("_", " ") if inspect.isfunction(values) else str(values)
        notes = {"brought within fp16's range": given.halved, "negated": given.negated, "axes moved": given.axes}
        return ", ".join([text, *(note for note, holds in notes.items() if holds)])


class _UndoneIndependent(_Undone, Independent):
    def pool(self, rng: np.random.Generator, count: int, shape: Shape) -> np.ndarray:
        return self._elementwise(self.values.pool(rng, count, _permuted(shape, self.given.axes)))


@dataclass(frozen=True)
class _VariedTensor(Tensor):
    """It treats any values that it is given as the op's, also those that the grader's search puts in later."""

    given: Input = field(kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.values, _Undone):
            kind = _UndoneIndependent if isinstance(self.values, Independent) else _Undone
            object.__setattr__(self, "values", kind(self.values, self.given))

    @property
    def drawn_shape(self) -> Shape:
        return _permuted(self.shape, self.given.axes)

    @property
    def error_growth(self) -> float:
        assert isinstance(self.values, _Undone)
        as_drawn = Tensor(self.drawn_shape, self.dtype, DENSE, self.values.values)
        return max(super().error_growth, as_drawn.error_growth)


def varied_tensor(tensor: Tensor, given: Input) -> Tensor:
    """The layout is that of the argument itself, so a dense case is contiguous as the variant's launcher sees it."""
    if not given.is_changed:
        return tensor
    return _VariedTensor(
        _permuted(tensor.shape, _inverse(given.axes)), tensor.dtype, tensor.layout, tensor.values, given=given
    )


@dataclass(frozen=True)
class HalfZero(Independent):
    """For a tensor that is added to the result. Where it is zero, it drowns no error."""

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        return Normal()(rng, shape) * rng.integers(0, 2, shape, np.int8)

    def __str__(self) -> str:
        return "half zero"


def operand_values(is_added: bool) -> Values:
    return HalfZero() if is_added else Normal()


def as_the_op_gets(argument: Any, given: Input) -> Any:
    """Of an array, or of a tensor whose elements are worked out when it is indexed."""
    if not given.is_changed:
        return argument
    if isinstance(argument, np.ndarray):
        return _changed(argument.transpose(given.axes) if given.axes else argument, given)
    return _LazyInput(argument, given)


def _changed(values: np.ndarray, given: Input) -> np.ndarray:
    values = values.astype(np.float16).astype(np.float64) if given.halved else values
    return -values if given.negated else values


class _LazyInput:
    """Stands for the grader's `LazyTensor`, over the same memory."""

    def __init__(self, lazy: Any, given: Input) -> None:
        self.shape, strides = (_permuted(sizes, given.axes) for sizes in (lazy.shape, lazy.view.strides))
        self.view = msgspec.structs.replace(lazy.view, shape=self.shape, strides=strides)
        self._lazy, self._given = copy.copy(lazy), given
        self._lazy.view, self._lazy.shape = self.view, self.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        return _changed(self._lazy[key], self._given)
