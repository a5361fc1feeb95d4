"""Descriptions of a launcher's arguments: shapes, layouts and how values are drawn. No data lives here."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from triton_mutate.base.views import Shape, offset_range
from triton_mutate.search.values import Coincidences, Extremes, Magnitudes, Normal, Outliers, Values


@dataclass(frozen=True)
class Layout:
    """How a tensor's elements lie in its storage."""

    order: tuple[int, ...] = ()  # the last dimensions, from the slowest to the fastest; (-1, -2) transposes
    step: int = 1  # the stride of the fastest dimension
    pad: int = 0  # unused elements after each run of a dimension
    offset: int = 0
    first_stride: int | None = None  # overrides the stride of dimension 0
    span: int | None = None  # lowers `first_stride` until the last row starts about here, but lets no rows overlap
    overlaps: bool = False  # every stride is `step`, as in sliding windows
    broadcast: int | None = None  # a dimension whose stride is 0, if the tensor has it

    def strides(self, shape: Shape) -> Shape:
        rank = len(shape)
        last = [rank + axis for axis in self.order if rank + axis >= 0]
        strides, stride = [0] * rank, self.step
        for axis in reversed([*range(rank - len(last)), *last]):
            if self.broadcast in (axis, axis - rank):
                continue
            strides[axis] = stride
            stride = stride if self.overlaps else stride * shape[axis] + self.pad
        if self.first_stride is not None:
            spread = max(self.span // max(shape[0] - 1, 1), strides[0]) if self.span else self.first_stride
            strides[0] = min(self.first_stride, spread)
        return tuple(strides)


DENSE = Layout()
TRANSPOSED = Layout(order=(-1, -2))
SLICED = Layout(pad=5, offset=3)  # like big[:, 3:-2]
STEPPED = Layout(step=2, pad=3)  # like big[:, :-3:2]
FAR = Layout(first_stride=2**30, span=3 * 2**30)  # the last rows' offsets pass 2^31; untouched pages cost nothing
SHIFTED = Layout(offset=1)  # like flat[1:].view(shape): dense, but not aligned
PADDED = Layout(pad=16)  # like big[:, :-16]
BROADCAST = Layout(first_stride=0)  # like row.expand(n, -1)
REPEATED = Layout(broadcast=-1)  # like column.expand(-1, n)
TRANSPOSED_SLICE = Layout(order=(-1, -2), pad=3)  # like big[:, :-3].T
COLUMN = Layout(step=1031, offset=2)  # like big[:, 2]
WINDOWS = Layout(overlaps=True)  # like flat.unfold(0, n, 1)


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

    @property
    def drawn_shape(self) -> Shape:
        """The shape that its values are made for, whose rows lie along the last axis. A variant may permute it."""
        return self.shape

    @property
    def error_growth(self) -> float:
        """How much more a sum of its elements may err than one of ordinary values, whose rounding errors cancel.

        Those of n equal terms do not, and add up to √n times as much. After a term that dwarfs the others, every
        addition rounds at the size of the total.
        """
        sizes = [size for size, stride in zip(self.shape, self.strides, strict=True) if not stride]
        repeats = max([1, *sizes, *(self.shape[-1:] if isinstance(self.values, Coincidences | Extremes) else ())])
        is_uneven = isinstance(self.values, Outliers) or (
            isinstance(self.values, Magnitudes) and not self.values.by_row
        )
        return max(math.sqrt(repeats), 3.0 if is_uneven else 1.0)

    @property
    def span(self) -> int:
        """The offset of its last element from its first."""
        return offset_range(self.shape, self.strides)[1]

    def __str__(self) -> str:
        notes = [
            f"strides {self.strides}" if self.strides != DENSE.strides(self.shape) else "",
            f"storage offset {self.layout.offset}" if self.layout.offset else "",
            self.values.__name__.strip("_").replace("_", " ") if inspect.isfunction(self.values) else str(self.values),
        ]
        details = ", ".join(filter(None, notes))
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]" + (f" ({details})" if details else "")


Arguments = Mapping[str, Tensor | int | float | bool]
Coordinate = int | str  # one thing about a case that can vary: a size's position, or an option's name


@dataclass(frozen=True)
class Case:
    """One call of a launcher. It remembers how it was built, so that the grader can try it at other sizes."""

    build: Callable[..., Arguments]
    sizes: tuple[int, ...]
    options: tuple[tuple[str, Any], ...]
    redrawn: tuple[tuple[str, Values], ...] = ()  # tensors that get other values than the builder gives them

    @cached_property
    def arguments(self) -> Arguments:
        arguments: dict[str, Any] = dict(self.build(*self.sizes, **dict(self.options)))
        return arguments | {name: replace(arguments[name], values=values) for name, values in self.redrawn}

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.arguments.items() if isinstance(value, Tensor)}

    @property
    def numel(self) -> int:
        return sum(tensor.numel for tensor in self.tensors.values())

    @cached_property
    def settings(self) -> dict[Coordinate, Any]:
        """Every size by its position, and every option by its name, with the builder's defaults filled in."""
        return {**_defaults(self.build), **dict(enumerate(self.sizes)), **dict(self.options)}

    @cached_property
    def key(self) -> str:
        """The same for cases that are built alike."""
        return repr((self.build, sorted(self.settings.items(), key=lambda pair: str(pair[0])), self.redrawn))

    def changed(self, change: Mapping[Coordinate, Any]) -> "Case":
        sizes = tuple(change.get(index, size) for index, size in enumerate(self.sizes))
        options = dict(self.options) | {name: value for name, value in change.items() if isinstance(name, str)}
        return Case(self.build, sizes, tuple(options.items()), self.redrawn)

    def with_values(self, name: str, values: Values) -> "Case":
        return replace(self, redrawn=((name, values),))

    def resized(self, index: int, size: int) -> "Case":
        return self.changed({index: size})

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.arguments.items())


@cache
def _defaults(build: Callable[..., Arguments]) -> dict[Coordinate, Any]:
    parameters = inspect.signature(build).parameters.items()
    return {name: parameter.default for name, parameter in parameters if parameter.default is not parameter.empty}


def case_builder(build: Callable[..., Arguments]) -> Callable[..., Case]:
    """Turn a function from sizes to a launcher's arguments into one that returns a `Case`.

    Positional parameters are sizes that the contract lets shrink freely, down to 1. All else is passed by keyword.
    """

    def case(*sizes: int, **options: Any) -> Case:
        return Case(build, sizes, tuple(options.items()))

    return case
