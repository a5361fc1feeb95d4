"""A paged array holds what a NumPy array does."""

import numpy as np

from triton_mutate.simulator.memory import strided
from triton_mutate.simulator.paging import PagedArray


def test_random_writes_through_any_dtype_and_view():
    rng, size = np.random.default_rng(0), 2**19
    paged, plain = PagedArray(size, np.uint8), np.zeros(size, np.uint8)
    for dtype in map(np.dtype, ["uint8", "int16", "int32", "int64"] * 5):
        index = rng.choice(size // dtype.itemsize, (3, 4), replace=False)
        values, window = rng.integers(100, size=(3, 4)), (int(rng.integers(999)), (3, 4), (9001, 700))
        for array in (paged.view(dtype), plain.view(dtype)):
            array[index] = values
            strided(array, *window)[1:] = values[0]
        assert np.array_equal(strided(paged.view(dtype), *window), strided(plain.view(dtype), *window))
        assert np.array_equal(paged[np.arange(size)], plain)
