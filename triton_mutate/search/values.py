"""The ways to draw a tensor's values. Any function from a generator and a shape to an array is one."""

import abc
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from triton_mutate.base.views import Shape

Values = Callable[[np.random.Generator, Shape], np.ndarray]


class Independent(abc.ABC):
    """Values that do not depend on where they lie, so a tensor that is too large to draw may repeat a pool of them."""

    @abc.abstractmethod
    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray: ...

    def pool(self, rng: np.random.Generator, count: int, shape: Shape) -> np.ndarray:
        """`count` values for a tensor of this shape."""
        return self(rng, (count,))


@dataclass(frozen=True)
class Normal(Independent):
    """Independent normal values."""

    mean: float = 0.0
    std: float = 1.0

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        return rng.standard_normal(shape, np.float32) * self.std + self.mean

    def __str__(self) -> str:
        return "" if self == Normal() else f"mean {self.mean:g}, std {self.std:g}"


@dataclass(frozen=True)
class Uniform(Independent):
    """Independent values from `low` to `high`."""

    low: float
    high: float

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        return rng.uniform(self.low, self.high, shape)

    def __str__(self) -> str:
        return f"from {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class Integers(Independent):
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
class Magnitudes(Independent):
    """Either sign, and every order of magnitude from `low` to `high` alike. `by_row` draws one for each row."""

    low: float
    high: float
    by_row: bool = False

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        exponents = rng.uniform(math.log(self.low), math.log(self.high), _per_row(shape) if self.by_row else shape)
        return np.exp(exponents) * (rng.uniform(-1, 1, shape) if self.by_row else rng.choice([-1, 1], shape))

    def pool(self, rng: np.random.Generator, count: int, shape: Shape) -> np.ndarray:
        """Rows start anywhere in the pool, so a magnitude lasts for several."""
        run = min(4 * shape[-1], count) if len(shape) > 1 else 1
        return self(rng, (-(-count // run), run)).reshape(-1)[:count]

    def __str__(self) -> str:
        return f"{'rows' if self.by_row else 'values'} of magnitudes from {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class Near(Independent):
    """Each row lies within 5% of one of these numbers. In a vector, each element has its own."""

    centres: tuple[float, ...]

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        places = _per_row(shape)
        centres = np.resize(rng.permutation(self.centres), places)
        return centres * rng.uniform(0.95, 1.05, shape)

    def __str__(self) -> str:
        return "near " + ", ".join(f"{centre:.3g}" for centre in self.centres[:4]) + ", ..." * (len(self.centres) > 4)


@dataclass(frozen=True)
class Sparse(Independent):
    """Zero, but for about two elements of each row. A sum of these has next to no error, however long it is."""

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        return self.pool(rng, math.prod(shape), shape).reshape(shape)

    def pool(self, rng: np.random.Generator, count: int, shape: Shape) -> np.ndarray:
        values, places = np.zeros(count, np.float32), rng.integers(0, count, 2 * -(-count // shape[-1]))
        values[places] = rng.standard_normal(len(places))
        return values

    def __str__(self) -> str:
        return "nearly all zero"


@dataclass(frozen=True)
class Coincidences(Independent):
    """What random values never are. Rows take turns: zero, constant, all but tied, strewn with zeros, or cancelling.

    In a vector, runs of four elements do.
    """

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        normal, signs = rng.standard_normal(shape), rng.choice([-1.0, 1.0], shape)
        rows = [
            0 * signs,
            np.full(shape, rng.standard_normal()),
            1 + rng.integers(0, 4, shape) * 2.0**-23,
            np.where(rng.random(shape) < 0.3, 0 * signs, normal),
            np.where(rng.random(shape) < 0.3, 0 * signs, -abs(normal)),
            np.round(2 * normal),
            np.resize([1.0, -1.0, 2.0, -2.0], shape[-1]) * (np.arange(shape[-1]) < max(shape[-1] // 4 * 4, 2)),
        ]
        return np.choose(_turns(shape, len(rows), int(rng.integers(len(rows)))), rows)

    def __str__(self) -> str:
        return "with zeros and ties"


@dataclass(frozen=True)
class Outliers(Independent):
    """Rows take turns: one element of this size comes last, first or anywhere, or all have it, with signs in turn."""

    size: float

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        normal, columns = rng.standard_normal(shape), np.arange(shape[-1])
        places = shape[-1] - 1, 0, rng.integers(shape[-1], size=(*shape[:-1], 1))
        rows = [np.where(columns == place, self.size, normal) for place in places]
        rows.append(self.size * (-1) ** columns * (1 + normal / 64).clip(max=1.05))
        return np.choose(_turns(shape, len(rows)), rows)

    def __str__(self) -> str:
        return f"with outliers of {self.size:g}"


@dataclass(frozen=True)
class Extremes(Independent):
    """Rows take turns: near this magnitude, near its negative, exactly that, and of both signs."""

    magnitude: float

    def __call__(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        near = self.magnitude * rng.uniform(0.6, 1, shape)
        rows = [near, -near, np.full(shape, -self.magnitude), near * rng.choice([-1, 1], shape)]
        return np.choose(_turns(shape, len(rows), int(rng.integers(len(rows)))), rows)

    def __str__(self) -> str:
        return f"of magnitudes near {self.magnitude:.3g}"


def _turns(shape: Shape, count: int, first: int = 0) -> np.ndarray:
    places = _per_row(shape)
    numbers = np.arange(math.prod(places)).reshape(places) // (1 if len(shape) > 1 else 4)
    return np.broadcast_to((numbers + first) % count, shape)


def _per_row(shape: Shape) -> Shape:
    return (*shape[:-1], 1) if len(shape) > 1 else shape
