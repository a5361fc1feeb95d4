"""Arrays that take address space only where they are written, for a process that `ulimit -v` keeps from mapping them.

They take arrays of indices, which is all that a launch needs, and are several times slower than NumPy's.
"""

from typing import Any

import numpy as np

from triton_mutate.base.views import Shape

_PAGE_BYTES = 2**12


class _Pages:
    def __init__(self, nbytes: int) -> None:
        self.slots = np.zeros(-(-nbytes // _PAGE_BYTES), np.int32)  # where each page lies in the pool
        self.pool = np.zeros(16 * _PAGE_BYTES, np.uint8)  # its first page stays zero, and stands for the unwritten ones
        self._used = 1

    def claim(self, pages: np.ndarray) -> None:
        new = np.unique(pages[self.slots[pages] == 0])
        self.slots[new] = np.arange(self._used, self._used + len(new))
        self._used += len(new)
        if self._used * _PAGE_BYTES > len(self.pool):
            earlier, self.pool = self.pool, np.zeros(self._used * 3 // 2 * _PAGE_BYTES, np.uint8)
            self.pool[: len(earlier)] = earlier


class PagedArray:
    """A flat array that starts as zeros."""

    def __init__(self, size: int, dtype: Any, pages: _Pages | None = None) -> None:
        self.size, self.dtype, self.itemsize = size, np.dtype(dtype), np.dtype(dtype).itemsize
        self._pages = pages or _Pages(size * self.itemsize)

    def __len__(self) -> int:
        return self.size

    def view(self, dtype: np.dtype) -> "PagedArray":
        return PagedArray(self.size * self.itemsize // dtype.itemsize, dtype, self._pages)

    def __getitem__(self, index: np.ndarray) -> np.ndarray:
        return self._pages.pool.view(self.dtype)[self._places(index)]

    def __setitem__(self, index: np.ndarray, values: Any) -> None:
        self._pages.claim(index // (_PAGE_BYTES // self.itemsize))
        self._pages.pool.view(self.dtype)[self._places(index)] = values

    def _places(self, index: np.ndarray) -> np.ndarray:
        per_page = _PAGE_BYTES // self.itemsize
        pages, within = np.divmod(index, per_page)
        return self._pages.slots[pages].astype(np.int64) * per_page + within


class PagedView:
    """A strided view of one. What is read from it is a copy."""

    def __init__(self, array: PagedArray, offset: int, shape: Shape, strides: Shape) -> None:
        self._array, self.shape, self.dtype = array, shape, array.dtype
        along = np.ix_(
            *(np.arange(side if stride else 1) * stride for side, stride in zip(shape, strides, strict=True))
        )
        self._index = np.broadcast_to(sum(along, np.array(offset)), shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("flags", "strides"):  # a copy's are not this view's
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __getitem__(self, key: Any) -> np.ndarray:
        return self._array[self._index[key]]

    def __setitem__(self, key: Any, values: Any) -> None:
        self._array[np.asarray(self._index[key])] = values
