"""A domain is the set of inputs that a launcher must take: its contract, as something to draw from."""

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from triton_mutate.base import limits
from triton_mutate.base.views import ITEM_SIZES, offset_range
from triton_mutate.search.cases import DENSE, STEPPED, Case, Coordinate, Layout, Tensor
from triton_mutate.search.values import Normal

# "Below 2^31", less the room that a loop's index or `tl.cdiv` needs to step past the end.
MAX_OFFSET = 2**31 - 2**28
STRETCH = 2**16 + 1  # too long for 16 bits, and for the second and third axes of a grid
FURTHEST = 2**26 + 1  # the same with 1,024 to a program, and yet a workspace in proportion fits a GPU


class Inputs(abc.ABC):
    """What a search needs to know of a domain."""

    options: Mapping[str, Sequence[Any]]  # the values that each option may take, whatever the others are
    magnitude: float  # the largest of any float
    fixed: Sequence[str] = ()  # the float tensors that take only the values that their builder gives them
    stretch: Sequence[int] = ()  # how far each size is always tried, if not as far as `FURTHEST`

    @abc.abstractmethod
    def contains(self, case: Case) -> bool: ...

    @abc.abstractmethod
    def bounds(self, case: Case) -> dict[Coordinate, range]:
        """The range of each coordinate that is a whole number."""

    @abc.abstractmethod
    def _any(self, rng: np.random.Generator) -> Case:
        """A case with options at random, and any sizes."""

    def work(self, case: Case) -> int:
        """About how many elements it takes to draw a case and find its answer. A far-off row costs a page."""
        tensors = case.tensors.values()
        return case.numel + sum(1024 * tensor.shape[0] for tensor in tensors if tensor.span > 1024 * tensor.numel)

    @property
    def value_options(self) -> list[str]:
        """The options that say how to draw floats."""
        return [name for name, values in self.options.items() if isinstance(values[0], Normal)]

    @property
    def any_strides(self) -> list[str]:
        """The options that take any layout at all. Their values are only those that are always tried."""
        return [name for name, values in self.options.items() if values[0] == DENSE and STEPPED in values]

    def free_tensors(self, case: Case) -> list[str]:
        """The arguments that may hold any floats."""
        floats = (name for name, tensor in case.tensors.items() if "float" in tensor.dtype)
        return [name for name in floats if self.magnitude and name not in self.fixed]

    def draw(self, rng: np.random.Generator, most_work: int) -> Case | None:
        """A case at random, with each order of magnitude of each size alike. None if none was found."""
        for _ in range(200):
            case = self._any(rng)
            case = case.changed({name: _size(rng, span, most_work) for name, span in self.bounds(case).items()})
            if math.prod(case.sizes) <= 64 * most_work and self.contains(case) and self.work(case) <= most_work:
                return case
        return None


@dataclass(frozen=True)
class Domain(Inputs):
    """A contract, declared. Offsets stay below `max_offset` unless `far` says otherwise."""

    case: Callable[..., Case]  # from `case_builder`
    sizes: Sequence[int]  # the largest of each; MAX_OFFSET if the contract names none
    options: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # a `range` is searched as a size is
    far: Sequence[str] = ()  # the arguments whose rows may lie more than 2^31 elements apart
    magnitude: float = 1e8
    max_offset: int = MAX_OFFSET
    allows: Callable[..., bool] = lambda *sizes: True  # any other rule on the sizes, such as one on the output's
    extra_work: Callable[..., int] = lambda *sizes: 0  # of the reference, in elements, beyond reading the arguments
    fixed: Sequence[str] = ()
    stretch: Sequence[int] = ()

    def contains(self, case: Case) -> bool:
        settings = case.settings
        if not all(settings[name] in span for name, span in self.bounds(case).items()) or not self.allows(*case.sizes):
            return False
        tensors = case.tensors
        nbytes = sum(max(tensor.span, tensor.numel) * ITEM_SIZES[tensor.dtype] for tensor in tensors.values())
        return nbytes <= limits.BUFFER_BYTES // 2 and all(self._fits(*pair) for pair in tensors.items())

    def bounds(self, case: Case) -> dict[Coordinate, range]:
        sizes: dict[Coordinate, range] = {index: range(1, most + 1) for index, most in enumerate(self.sizes)}
        return sizes | {name: values for name, values in self.options.items() if isinstance(values, range)}

    def work(self, case: Case) -> int:
        return super().work(case) + self.extra_work(*case.sizes)

    def _any(self, rng: np.random.Generator) -> Case:
        chosen = {name: values[int(rng.integers(len(values)))] for name, values in self.options.items()}
        chosen |= {name: _layout(rng) for name in self.any_strides if rng.random() < 0.5}
        return self.case(*(1 for _ in self.sizes), **chosen)

    def _fits(self, name: str, tensor: Tensor) -> bool:
        if name in self.far:
            return offset_range(tensor.shape[1:], tensor.strides[1:])[1] < self.max_offset
        return max(tensor.span, tensor.numel) < self.max_offset


class Observed(Inputs):
    """The domain that some cases vouch for: each of them, at any smaller sizes."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.options, self.magnitude = {}, 0.0
        self._cases = cases

    def contains(self, case: Case) -> bool:
        if not any(all(map(int.__le__, case.sizes, known.sizes)) for known in self._alike(case)) or 0 in case.sizes:
            return False
        try:  # a builder may take fewer sizes than it promises to
            if self.work(case) <= 2**16:
                for tensor in case.tensors.values():
                    np.broadcast_to(tensor.values(np.random.default_rng(0), tensor.shape), tensor.shape)
            return True
        except Exception:
            return False

    def bounds(self, case: Case) -> dict[Coordinate, range]:
        columns = zip(*(known.sizes for known in self._alike(case)), strict=True)
        return {index: range(1, max(column) + 1) for index, column in enumerate(columns)}

    def _any(self, rng: np.random.Generator) -> Case:
        return self._cases[int(rng.integers(len(self._cases)))]

    def _alike(self, case: Case) -> list[Case]:
        return [known for known in self._cases if known.build is case.build and known.options == case.options]


def _layout(rng: np.random.Generator) -> Layout:
    order = tuple((-1 - rng.permutation(4)).tolist())
    step, pad, offset = (int(rng.choice(values)) for values in ([1, 1, 1, 2, 16], [0, 0, 1, 8], [0, 0, 1, 2, 4, 8]))
    return Layout(order, step, pad, offset, broadcast=int(rng.integers(-3, 0)) if rng.random() < 0.3 else None)


def _size(rng: np.random.Generator, span: range, most: int) -> int:
    """A third of the sizes are multiples of 16 or powers of two, since kernels treat those apart."""
    size = int(math.exp(rng.uniform(0, math.log(min(len(span), most) + 1))))
    rounded = (size + -size % 16, 1 << size.bit_length() - 1, size, size, size, size)[rng.integers(6)]
    return span[min(rounded, len(span)) - 1]
