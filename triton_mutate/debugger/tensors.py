"""The tensors that launches work on, by the names that the user knows them by."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from triton_mutate.base.views import ITEM_SIZES, View
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.views import array_of, locate, offsets_of

NOWHERE = -1  # stands for an element where there is none


@dataclass(eq=False)
class Tensor:
    """One buffer, seen through one view. An element is a flat index into its shape, and a byte counts in the buffer."""

    name: str
    view: View
    expected: np.ndarray | None = None  # if it is a result whose right values are known
    wrong: np.ndarray | None = None  # and which elements are not right
    base: "Tensor | None" = None  # another view of its buffer, which was known first

    @classmethod
    def covering(cls, views: Mapping[str, View], nbytes: int) -> "Tensor":
        """For arguments that share a buffer. Unless their views are the same, it is the whole buffer."""
        first, *others = views.values()
        if all(view == first for view in others):
            return cls(next(iter(views)), first)
        return cls("|".join(views), View(first.buffer, first.dtype, 0, (nbytes // ITEM_SIZES[first.dtype],), (1,)))

    @property
    def root(self) -> "Tensor":
        """The same for all that share a buffer."""
        return self.base or self

    @property
    def item_size(self) -> int:
        return ITEM_SIZES[self.view.dtype]

    def array(self, content: np.ndarray) -> np.ndarray:
        return array_in(content, self.view)

    def elements_at(self, bytes: np.ndarray) -> np.ndarray:
        index, inside = locate(self.view, bytes.reshape(-1) // self.item_size)
        flat = np.ravel_multi_index(tuple(index), self.view.shape, mode="clip") if inside.any() and len(index) else 0
        return np.where(inside, flat, NOWHERE).reshape(bytes.shape)

    def bytes_of(self, elements: np.ndarray) -> np.ndarray:
        return offsets_of(self.view, coordinates(elements, self.view.shape)) * self.item_size

    def index_of(self, element: Any) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(element, self.view.shape)))

    def offsets(self, bytes: Any, item_size: int) -> Any:
        """As a kernel counts them: in elements from the tensor's first."""
        return (bytes - self.view.offset * self.item_size) // item_size

    def place(self, byte: int) -> str:
        """`x[2, 5]`, or `x + 37` for what is none of its elements."""
        (element,) = self.elements_at(np.array([byte]))
        if element != NOWHERE:
            return subscripted(self.name, self.index_of(element))
        return pointer_text(self.name, self.offsets(byte, self.item_size))


def array_in(content: np.ndarray, view: View) -> np.ndarray:
    return np.asarray(array_of(Allocation("", content, 1), view))


def coordinates(flat: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A row for each axis."""
    return np.array(np.unravel_index(flat, shape), np.int64) if shape else np.zeros((0, len(flat)), np.int64)


def flattened(index: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.ravel_multi_index(tuple(index), shape) if shape else np.zeros(index.shape[-1], np.int64)


def subscripted(name: str, index: tuple[Any, ...]) -> str:
    return name + f"[{', '.join(map(str, index))}]" * bool(index)


def pointer_text(tensor: str, offset: int) -> str:
    return f"{tensor} {'-' if offset < 0 else '+'} {abs(offset)}"
