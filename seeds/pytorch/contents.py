"""Works out which values a function's tensors may hold, from what the examples hold and what the function accepts."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from triton_mutate.base.views import Shape
from triton_mutate.search.values import Independent, Integers, Normal, Uniform, Values
from triton_mutate.seeds.pytorch.shapes import Axis, Example, shape_with
from triton_mutate.seeds.pytorch.tracking import outputs_of

_MOST_SEEN = 2**16  # elements of an example


@dataclass(frozen=True)
class Indices(Independent):
    """Integers from `low` up to, but not including, `high`. One in eight is among `special`, such as -100."""

    low: int
    high: int
    special: tuple[int, ...]

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        usual = rng.integers(self.low, self.high, shape)
        return np.where(rng.random(shape) < 1 / 8, rng.choice(self.special, shape), usual) if self.special else usual

    def __str__(self) -> str:
        return f"from {self.low} to {self.high - 1}" + "".join(f" or {value}" for value in self.special)


@dataclass(frozen=True)
class AnyFloats:
    """Of any sign and size. Most cases have about the example's."""

    mean: float
    std: float

    def like(self, values: Normal) -> Normal:
        return Normal(self.mean + values.mean * self.std, values.std * self.std)


@dataclass(frozen=True)
class Along:
    """Positions along an axis, or with `is_count`, how much of it is used."""

    axis: Axis
    low: int = 0
    is_count: bool = False
    special: tuple[int, ...] = ()

    def within(self, length: int) -> Indices:
        return Indices(self.low, length + self.is_count, self.special)


Contents = AnyFloats | Along | Values


def infer_contents(
    function: Callable[..., Any], examples: Sequence[Example], small: Mapping[Axis, int], stated: Mapping[str, Any]
) -> dict[str, Contents]:
    """For each tensor. `small` has a length for every axis that varies, and few of them are equal."""
    example = examples[0]
    tensors = {name: value for name, value in example.items() if isinstance(value, torch.Tensor)}
    seen = {name: torch.cat([_sample(one[name]) for one in examples]) for name in tensors}
    shapes = {name: shape_with(name, tensor, small) for name, tensor in tensors.items()}
    rng = np.random.default_rng(0)

    def accepts(changed: Mapping[str, Values]) -> bool:
        """Whether it gives numbers, with some tensors drawn so and the others like the example's."""
        arguments = dict(example)
        for name, tensor in tensors.items():
            usual = _range_of(seen[name]) if tensor.is_floating_point() else _all(int(seen[name].min() > 0))
            drawn = changed.get(name, stated.get(name, usual))(rng, shapes[name])
            arguments[name] = torch.tensor(np.asarray(drawn)).to(tensor.dtype)
        try:
            return not any(output.float().isnan().any() for output in outputs_of(function(*arguments.values())))
        except Exception:
            return False

    def floats(name: str) -> Contents:
        """`torch.rand` is a habit, so only a function that needs such values is held to them."""
        mean, std = _moments(seen[name])
        wide = [Normal(sign * (abs(mean) + std), 4 * std) for sign in (1, -1, 1, -1)]
        is_free = all(accepts({name: values}) for values in wide) or not accepts({})
        return AnyFloats(mean, std) if is_free else _range_of(seen[name])

    def integers(name: str) -> Contents:
        low, high = int(seen[name].min()), int(seen[name].max())
        if tensors[name].dtype not in (torch.int32, torch.int64):
            return Integers(0, 2) if tensors[name].dtype == torch.bool else Integers(low, high + 1)
        axes = {length: (other, axis) for other, shape in shapes.items() for axis, length in enumerate(shape)}
        negative = tuple(int(value) for value in seen[name][seen[name] < 0].unique())
        for length in sorted(axes):
            if accepts({name: _all(length - 1)}) and not accepts({name: _all(length)}):
                return Along(axes[length], special=negative if len(negative) == 1 else ())
        longest = {axis: max(one[axis[0]].shape[axis[1]] for one in examples) for axis in small if axis[0] != name}
        if low >= 0 and (near := [axis for axis, length in longest.items() if high <= length < 2 * high]):
            return Along(min(near, key=longest.__getitem__), min(low, 1), is_count=True)
        return Integers(low, high + 1)

    return {
        name: stated[name] if name in stated else floats(name) if tensor.is_floating_point() else integers(name)
        for name, tensor in tensors.items()
    }


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    """Every integer counts, since the largest says what they index."""
    flat = tensor.detach().flatten()
    return flat[:: 1 + len(flat) // _MOST_SEEN].double() if tensor.is_floating_point() else flat.long()


def _all(value: int) -> Integers:
    return Integers(value, value + 1)


def _range_of(seen: torch.Tensor) -> Uniform:
    finite = seen[seen.isfinite()]
    return Uniform(*(float(f"{end:.2g}") for end in (finite.min(), finite.max()))) if len(finite) else Uniform(0, 1)


def _moments(seen: torch.Tensor) -> tuple[float, float]:
    """In round numbers. A constant example, such as weights of 1, stands for any values."""
    finite = seen[seen.isfinite()]
    mean, std = (float(finite.mean()), float(finite.std(correction=0))) if len(finite) else (0.0, 1.0)
    std = 2.0 ** round(math.log2(std or abs(mean) or 1))
    return round(mean / std) * std + 0.0, std
