"""A tensor argument as a description, fitted to one that was seen, and as the source that makes it.

The numbers are drawn on the CPU, so that they are the same with and without a GPU.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from triton_mutate.base.views import Shape
from triton_mutate.capture import torch_api

_MOST_LISTED = 64
FLOATS = ("float32", "float16", "bfloat16")
# Each gives the same values another place in memory, and says how far that is from everyday use.
LAYOUTS = {
    "sliced": ("torch.cat([{0}, {0}.flip(-1)], -1).chunk(2, -1)[0]", 0.5),
    "transposed": ("{0}.mT.contiguous().mT", 0.5),
    "permuted": ("{0}.transpose(0, 1).contiguous().transpose(0, 1)", 0.5),
    "strided": ("torch.stack([{0}, {0}.flip(-1)], -1)[..., 0]", 1.0),
    "unaligned": ("torch.cat([{0}.new_zeros(1), {0}.flatten()])[1:].view({0}.shape)", 1.0),
    "far apart": ("{0}.new_empty_strided({0}.shape, (2**31 // (len({0}) - 1), *{0}.stride()[1:])).copy_({0})", 2.0),
}


@dataclass(frozen=True)
class Floats:
    """Normal values, or if `is_uniform`, values from `shift` to `shift + scale`."""

    scale: float
    shift: float
    is_uniform: bool = False

    def source(self, shape: str) -> str:
        if not self.scale:
            return f"torch.full({shape}, {self.shift!r})"
        drawn = f"torch.{'rand' if self.is_uniform else 'randn'}({shape})"
        drawn += f" * {self.scale:g}" * (self.scale != 1)
        drawn += f" {'+' if self.shift > 0 else '-'} {abs(self.shift):g}" * bool(self.shift)
        return drawn if self == Floats(1, 0, self.is_uniform) else f"({drawn})"

    def __str__(self) -> str:
        if not self.scale:
            return f"all {self.shift:g}"
        if self.is_uniform:
            return f"values from {self.shift:g} to {self.shift + self.scale:g}"
        return f"mean {self.shift:g}, std {self.scale:g}"

    @property
    def is_fraction(self) -> bool:
        return (self.is_uniform or not self.scale) and 0 <= self.shift <= self.shift + self.scale <= 1.01


@dataclass(frozen=True)
class Whole:
    """Integers. If they lie below some sizes, which are the `bounds`, they are taken for indices."""

    low: int
    high: int
    bounds: tuple[int, ...] = ()
    are_distinct: bool = False
    sentinel: int | None = None  # a negative one that some of them are, such as a target to ignore

    def source(self, shape: str, count: int) -> str:
        drawn = f"torch.randint({self.low}, {self.high}, {shape})"
        if self.are_distinct and count <= self.high:
            drawn = f"torch.randperm({self.high})[:{count}].view({shape})"
        if self.sentinel is None:
            return drawn
        return f"{drawn}.masked_fill(torch.rand({shape}) < 0.2, {self.sentinel})"


@dataclass(frozen=True)
class Listed:
    values: tuple[int, ...]
    are_boundaries: bool = False  # from 0 up to a size, as in `cu_seqlens`

    def stretched(self, total: int) -> "Listed":
        count, old = len(self.values) - 1, self.values[-1]
        spare = max(total - count, 0)
        inner = (index + (value - index) * spare // max(old - count, 1) for index, value in enumerate(self.values[:-1]))
        return replace(self, values=(*inner, total))


@dataclass(frozen=True)
class Flags:
    share: float  # that are true


@dataclass(frozen=True)
class TensorSpec:
    name: str  # of its variable
    shape: Shape
    dtype: str
    values: Floats | Whole | Listed | Flags
    on_gpu: bool = True
    requires_grad: bool = False
    order: tuple[int, ...] = ()  # of its dimensions in memory, if that is not the usual one
    layout: str = ""

    def as_source(self) -> str:
        return self.name

    def takes(self, layout: str) -> bool:
        """Whether the layout makes any difference to it."""
        least = {"sliced": 2, "transposed": 2, "permuted": 3, "far apart": 2}.get(layout, 1)
        if self.order or not self.on_gpu or len(self.shape) < least or isinstance(self.values, Listed):
            return False
        swapped = {"transposed": self.shape[-2:], "permuted": self.shape[:2]}.get(layout, ())
        return 1 not in swapped and math.prod(self.shape) > 1 and (layout != "far apart" or self.shape[0] > 2)

    def lines(self) -> list[str]:
        values, shape, name = self.values, repr(self.shape), self.name
        if isinstance(values, Floats):
            drawn = values.source(shape)
        elif isinstance(values, Whole):
            drawn = values.source(shape, math.prod(self.shape))
        elif isinstance(values, Listed):
            drawn = f"torch.tensor({list(values.values)})" + f".view({shape})" * (len(self.shape) != 1)
        else:
            drawn = f"(torch.rand({shape}) < {values.share:g})"
        lines = [f'{name} = {drawn}.to("{"cuda" if self.on_gpu else "cpu"}", torch.{self.dtype})']
        if self.order:
            back = tuple(map(self.order.index, range(len(self.order))))
            lines.append(f"{name} = {name}.permute{self.order}.contiguous().permute{back}")
        if self.layout:
            lines.append(f"{name} = {LAYOUTS[self.layout][0].format(name)}  # {self.layout}")
        return lines + [f"{name}.requires_grad_()"] * self.requires_grad

    def __str__(self) -> str:
        values = self.values
        notes = [self.layout]
        if isinstance(values, Listed) and values.are_boundaries:
            return str(list(values.values))
        if isinstance(values, Floats) and not 0.01 < max(values.scale, abs(values.shift)) < 8:
            notes.append(str(values))
        details = ", ".join(filter(None, notes))
        return f"{self.dtype}{list(self.shape)}" + f" ({details})" * bool(details)


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """A copy, with floats as float64."""
    with torch_api.no_modes():
        plain = tensor.detach()
        return (plain.double() if plain.is_floating_point() else plain).numpy().copy()


def fit(name: str, tensor: torch.Tensor, sizes: set[int]) -> TensorSpec:
    """`sizes` are all those of the call, which integers may be indices into."""
    order = tuple(sorted(range(tensor.dim()), key=lambda axis: -tensor.stride()[axis]))
    is_usual = tensor.is_contiguous() or order == tuple(range(tensor.dim()))
    spec = TensorSpec(name, tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."), Flags(0), tensor.is_cuda)
    with torch_api.no_modes():
        flat = tensor.detach().flatten()
        found = as_array(flat[:: len(flat) // 2**16 + 1] if flat.is_floating_point() else flat)
    values = _fit_floats(found) if tensor.is_floating_point() else _fit_integers(found, tensor.dim(), sizes)
    return replace(spec, values=values, requires_grad=tensor.requires_grad, order=() if is_usual else order)


def _round(value: float, digits: int = 1) -> float:
    return float(f"{value:.{digits}g}")


def _fit_floats(found: np.ndarray) -> Floats:
    if not (found := found[np.isfinite(found)]).size:
        return Floats(1, 0)
    low, high, mean, std = map(float, (found.min(), found.max(), found.mean(), found.std()))
    if low == high:
        return Floats(0, low)
    if low >= 0 or high <= 0:  # a gate, a probability or a variance, whose sign matters
        return Floats(_round(0.95 * (high - low), 2), _round(low + 0.02 * (high - low), 2), is_uniform=True)
    return Floats(1 if 0.7 < std < 1.4 else _round(std), _round(mean) if abs(mean) > std / 2 else 0)


def _fit_integers(found: np.ndarray, rank: int, sizes: set[int]) -> Whole | Listed | Flags:
    if found.dtype == bool:
        return Flags(_round(found.mean(), 2) if found.size else 0.5)
    values = found[: _MOST_LISTED + 1].tolist()
    is_rising = len(values) > 1 and all(a < b for a, b in itertools.pairwise(values))
    if rank == 1 and is_rising and len(values) <= _MOST_LISTED and values[0] == 0 and values[-1] in sizes:
        return Listed(tuple(values), are_boundaries=True)
    if len(values) <= 4 or (len(values) <= _MOST_LISTED and values == sorted(values)):
        return Listed(tuple(values))
    negative = np.unique(found[found < 0])
    if len(negative) > 1 or not (valid := found[found >= 0]).size:
        return Whole(int(found.min()), int(found.max()) + 1)
    bounds = tuple(sorted(size for size in sizes if size > valid.max()))
    are_distinct = valid.size > 4 and len(np.unique(valid)) == valid.size
    return Whole(
        min(int(valid.min()), 1) * (not bounds), int(valid.max()) + 1, bounds, are_distinct, *map(int, negative)
    )
