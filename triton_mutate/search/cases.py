"""Descriptions of a launcher's arguments: shapes, layouts and how values are drawn. No data lives here."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from triton_mutate.base.views import Shape

Values = Callable[[np.random.Generator, Shape], np.ndarray]


@dataclass(frozen=True)
class Normal:
    """Independent normal values."""

    mean: float = 0.0
    std: float = 1.0

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        return rng.standard_normal(shape, np.float32) * self.std + self.mean

    def __str__(self) -> str:
        return "" if self == Normal() else f"mean {self.mean:g}, std {self.std:g}"


@dataclass(frozen=True)
class Integers:
    """Independent integers from `low` up to, but not including, `high`."""

    low: int
    high: int

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        return rng.integers(self.low, self.high, shape)

    def __str__(self) -> str:
        return f"from {self.low} to {self.high - 1}"


@dataclass(frozen=True)
class Given:
    """Exactly these values."""

    values: tuple[float, ...]

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        return np.reshape(self.values, shape)

    def __str__(self) -> str:
        return ", ".join(map(str, self.values[:4])) + ", ..." * (len(self.values) > 4)


@dataclass(frozen=True)
class Layout:
    """How a tensor's elements lie in its storage."""

    order: tuple[int, ...] = ()  # the last dimensions, from the slowest to the fastest; (-1, -2) transposes
    step: int = 1  # the stride of the fastest dimension
    pad: int = 0  # unused elements after each run of a dimension
    offset: int = 0
    first_stride: int | None = None  # overrides the stride of dimension 0

    def strides(self, shape: Shape) -> Shape:
        rank = len(shape)
        last = [rank + axis for axis in self.order if rank + axis >= 0]
        strides, stride = [0] * rank, self.step
        for axis in reversed([*range(rank - len(last)), *last]):
            strides[axis] = stride
            stride = stride * shape[axis] + self.pad
        if self.first_stride is not None:
            strides[0] = self.first_stride
        return tuple(strides)


DENSE = Layout()
TRANSPOSED = Layout(order=(-1, -2))
SLICED = Layout(pad=5, offset=3)  # like big[:, 3:-2]
STEPPED = Layout(step=2, pad=3)  # like big[:, :-3:2]
FAR = Layout(first_stride=2**30)  # from the third row on, offsets pass 2^31; untouched pages cost nothing
BROADCAST = Layout(first_stride=0)  # like row.expand(n, -1)


@dataclass(frozen=True)
class Tensor:
    """One tensor argument. `dtype` is torch's name for it, such as "bfloat16"."""

    shape: Shape
    dtype: str
    layout: Layout = DENSE
    values: Values = Normal()

    @property
    def strides(self) -> Shape:
        return self.layout.strides(self.shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        notes = [
            f"strides {self.strides}" if self.strides != DENSE.strides(self.shape) else "",
            f"storage offset {self.layout.offset}" if self.layout.offset else "",
            self.values.__name__.strip("_").replace("_", " ") if inspect.isfunction(self.values) else str(self.values),
        ]
        details = ", ".join(filter(None, notes))
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]" + (f" ({details})" if details else "")


Arguments = Mapping[str, Tensor | int | float | bool]


@dataclass(frozen=True)
class Case:
    """One call of a launcher. It remembers how it was built, so that the grader can try it at other sizes."""

    build: Callable[..., Arguments]
    sizes: tuple[int, ...]
    options: tuple[tuple[str, Any], ...]

    @cached_property
    def arguments(self) -> Arguments:
        return self.build(*self.sizes, **dict(self.options))

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.arguments.items() if isinstance(value, Tensor)}

    @property
    def numel(self) -> int:
        return sum(tensor.numel for tensor in self.tensors.values())

    def resized(self, index: int, size: int) -> "Case":
        return replace(self, sizes=(*self.sizes[:index], size, *self.sizes[index + 1 :]))

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.arguments.items())


def case_builder(build: Callable[..., Arguments]) -> Callable[..., Case]:
    """Turn a function from sizes to a launcher's arguments into one that returns a `Case`.

    Positional parameters are sizes that the contract lets shrink freely, down to 1. All else is passed by keyword.
    """

    def case(*sizes: int, **options: Any) -> Case:
        return Case(build, sizes, tuple(options.items()))

    return case
