"""The contents of buffers that are too large to hold: a history of writes, from which any element can be worked out."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from triton_mutate.base.views import ITEM_SIZES, View, offset_range
from triton_mutate.ir.dtypes import convert, is_float, widen
from triton_mutate.search.cases import Tensor
from triton_mutate.search.drawing import as_dtype, draw
from triton_mutate.search.values import Independent, Normal
from triton_mutate.simulator.views import locate, offsets_of

_PERIOD = 65521  # a prime, so no offset that is wrong by a power of two or a stride finds the right value
_MOST_DRAWN = 2**23


def distinct(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The offsets in order, each once. They come in runs, on which this is far faster than `np.unique`."""
    offsets = np.sort(np.concatenate([np.empty(0, np.int64), *parts]), kind="stable")
    return offsets[np.diff(offsets, prepend=-1) != 0]


def can_locate(view: View) -> bool:
    """Whether each axis steps over all of the faster ones, so that `locate` is right."""
    axes = sorted((stride, size) for stride, size in zip(view.strides, view.distinct_shape, strict=True) if size > 1)
    strides, shape = [stride for stride, _ in axes], [size for _, size in axes]
    return all(stride > offset_range(shape[:axis], strides[:axis])[1] for axis, stride in enumerate(strides))


class Write(abc.ABC):
    """Something that happened to a buffer. Offsets count its elements."""

    @abc.abstractmethod
    def read(self, offsets: np.ndarray) -> tuple[np.ndarray, Any, Any]:
        """Which of the offsets it covers; and for those, the values and whether each is known."""

    def samples(self) -> np.ndarray:
        """Some offsets where it left a value that a kernel computed."""
        return np.empty(0, np.int64)


@dataclass(frozen=True)
class History:
    dtype: np.dtype
    writes: tuple[Write, ...] = ()

    def after(self, *writes: Write) -> "History":
        return History(self.dtype, (*self.writes, *writes))

    def read(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and whether each is known. The others are zero."""
        if len(self.writes) == 1 and isinstance(self.writes[0], Repeating):
            return self.writes[0].read(offsets)[1], np.ones(len(offsets), bool)
        values, known = np.zeros(len(offsets), self.dtype), np.zeros(len(offsets), bool)
        left = np.arange(len(offsets))
        for write in reversed(self.writes):
            if not len(left):
                break
            covered, found, is_known = write.read(offsets[left])
            values[left[covered]], known[left[covered]] = convert(np.asarray(found), self.dtype), is_known
            left = left[~covered]
        return values, known

    def samples(self) -> np.ndarray:
        offsets = distinct([write.samples() for write in self.writes])
        return offsets[self.read(offsets)[1]]


@dataclass(frozen=True)
class Repeating(Write):
    """An input that repeats a pool of values all along its storage."""

    pool: np.ndarray

    def read(self, offsets: np.ndarray) -> tuple[np.ndarray, Any, Any]:
        return np.ones(len(offsets), bool), self.pool.take(offsets % len(self.pool)), True


@dataclass(frozen=True)
class Dense(Write):
    """A view that holds these values, which broadcast to its shape."""

    view: View
    values: np.ndarray

    def read(self, offsets: np.ndarray) -> tuple[np.ndarray, Any, Any]:
        index, inside = locate(self.view, offsets)
        return inside, np.broadcast_to(self.values, self.view.shape)[tuple(index[:, inside])], True


@dataclass(frozen=True)
class Copied(Write):
    target: View
    source: View
    history: History  # of the source's buffer, at the time

    def read(self, offsets: np.ndarray) -> tuple[np.ndarray, Any, Any]:
        index, inside = locate(self.target, offsets)
        return inside, *self.history.read(offsets_of(self.source, index[:, inside]))

    def samples(self) -> np.ndarray:
        index, inside = locate(self.source, self.history.samples())
        return offsets_of(self.target, index[:, inside])


@dataclass(frozen=True)
class Stored(Write):
    """What the programs that ran have stored."""

    offsets: np.ndarray  # in order, and not empty
    values: np.ndarray

    def read(self, offsets: np.ndarray) -> tuple[np.ndarray, Any, Any]:
        places = self.offsets.searchsorted(offsets).clip(max=len(self.offsets) - 1)
        covered = self.offsets[places] == offsets
        return covered, self.values[places[covered]], True

    def samples(self) -> np.ndarray:
        return self.offsets


@dataclass(frozen=True)
class Unknown(Write):
    """What the programs that did not run may have stored to."""

    start: int = 0
    end: int = 2**62

    @classmethod
    def within(cls, view: View) -> "Unknown":
        """A view of one element is the way to pass a bare address."""
        return cls(view.offset, view.end // ITEM_SIZES[view.dtype]) if view.numel > 1 else cls()

    def read(self, offsets: np.ndarray) -> tuple[np.ndarray, Any, Any]:
        return (offsets >= self.start) & (offsets < self.end), 0, False


class LazyTensor:
    """An input of any size. Indexing works out the elements that are asked for, with floats as float64.

    Each axis takes an integer, a slice or an array of indices, and the arrays do not broadcast against each other.
    """

    def __init__(self, tensor: Tensor, view: View, rng: np.random.Generator) -> None:
        self.view, self.shape = view, tensor.shape
        dtype, values = np.dtype(tensor.dtype), tensor.values
        if not isinstance(values, Independent) and tensor.numel <= _MOST_DRAWN * (1 if is_float(dtype) else 4):
            write: Write = Dense(view, draw(tensor, rng))
        elif isinstance(values, Independent) or is_float(dtype):
            kind = values if isinstance(values, Independent) else Normal()
            write = Repeating(as_dtype(kind.pool(rng, _PERIOD, tensor.shape), tensor))
        else:
            write = Unknown()
        self.history = History(dtype, (write,))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        items: Sequence[Any] = key if isinstance(key, tuple) else (key,)
        items = (*items, *[slice(None)] * (len(self.shape) - len(items)))
        offsets = np.array(self.view.offset)
        for item, size, stride in zip(items, self.shape, self.view.strides, strict=True):
            along = np.arange(*item.indices(size)) if isinstance(item, slice) else np.asarray(item, np.int64)
            offsets = np.add.outer(offsets, along * stride)
        values = self.history.read(offsets.reshape(-1))[0].reshape(offsets.shape)
        return widen(values).astype(np.float64) if is_float(values.dtype) else values
