"""Draws a buffer's values afresh, and yet within what its kernel takes: signs, ranges, zeros and infinities stay."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from triton_mutate.base.views import Shape
from triton_mutate.ir.dtypes import is_float, widen
from triton_mutate.seeds.harvested.folder import Drawing, SavedBuffer

_FEWEST_INDEPENDENT = 16
_JITTER = 0.25  # of values that have nothing to do with their neighbours
_FINE_JITTER = 2.0**-6  # of others, such as running sums, whose differences matter


def fit_drawing(saved: np.ndarray) -> Drawing:
    """The boldest way to draw values that are like these."""
    if not is_float(saved.dtype):
        return Drawing.SHUFFLED if _look_independent(saved.astype(np.float64)) else Drawing.KEPT
    values = _exact(saved)
    if not np.isfinite(values).any():
        return Drawing.KEPT
    if values.min() == values.max() and (values.size > 1 or values.item() in (0, 1)):
        return Drawing.SPREAD
    return Drawing.SHUFFLED if np.isfinite(values).all() and _look_independent(values) else Drawing.JITTERED


def _look_independent(values: np.ndarray) -> bool:
    """Whether neither the values nor their sizes follow those of their neighbours, along any axis."""
    if values.size < _FEWEST_INDEPENDENT or values.min() == values.max():
        return False
    for measure in (values, np.abs(values), values == 0):
        centred = measure - measure.mean()
        variance = np.square(centred).mean()
        for axis, lag in ((axis, lag) for axis, size in enumerate(values.shape) for lag in (1, 2) if size > lag):
            lines = np.moveaxis(centred, axis, 0)
            products = lines[lag:] * lines[:-lag]
            if abs(products.mean()) > variance * min(0.1 + 3 / products.size**0.5, 0.6):
                return False
    return True


def is_signed(saved: np.ndarray) -> bool:
    """Whether these floats have both signs, and so most likely may have any magnitude."""
    return is_float(saved.dtype) and saved.itemsize > 1 and bool((widen(saved) < 0).any() and (widen(saved) > 0).any())


def drawer(buffer: SavedBuffer, read: Callable[[], bytes]) -> Callable[[np.random.Generator, Shape], np.ndarray]:
    def draw(rng: np.random.Generator, shape: Shape) -> np.ndarray:
        flat = np.frombuffer(read(), buffer.dtype)
        if buffer.drawing is Drawing.REPEATED:
            flat = np.tile(flat, -(-buffer.nbytes // flat.nbytes))[: buffer.nbytes // flat.itemsize]
        elif buffer.drawing is not Drawing.KEPT and flat.size:
            flat = rng.permutation(flat) if buffer.drawing is Drawing.SHUFFLED else flat
            flat = _other_floats(flat, buffer, rng) if is_float(flat.dtype) else flat
        return laid_out(flat, buffer)

    return draw


def laid_out(flat: np.ndarray, buffer: SavedBuffer) -> np.ndarray:
    """A buffer's elements in its shape."""
    order = buffer.order or range(len(buffer.shape))
    return flat.reshape([buffer.shape[axis] for axis in order]).transpose(np.argsort(np.array(order, int)))


def _exact(saved: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return widen(saved).astype(np.float64)


def _other_floats(saved: np.ndarray, buffer: SavedBuffer, rng: np.random.Generator) -> np.ndarray:
    values = _exact(saved)
    if not (finite := values[np.isfinite(values)]).size:
        return saved
    low, high = finite.min(), finite.max()
    if buffer.drawing is Drawing.SPREAD:
        drawn = values * rng.uniform(0.5, 1, values.size) if high else rng.standard_normal(values.size) / 2
    elif buffer.drawing is Drawing.COARSE:
        unit = 2.0 ** np.round(np.log2(np.abs(finite).mean() or 1))
        drawn = unit * rng.integers(-2 * (low < 0), 2 * (high > 0) + 1, values.size)
    else:
        values = np.abs(values) if buffer.drawing is Drawing.POSITIVE else values
        jitter = _JITTER if buffer.drawing is Drawing.SHUFFLED else _FINE_JITTER
        drawn = values * rng.uniform(1 - _JITTER, 1) * rng.uniform(1 - jitter, 1, values.size)
        if low >= 1 and low < high:  # it may be a count, or the argument of a logarithm
            drawn = np.maximum(drawn, low)
    largest = float(ml_dtypes.finfo(saved.dtype).max)
    is_special = ~(np.abs(values) < largest / 2) & (saved.itemsize > 1)  # as what stands in for an infinity is
    with np.errstate(invalid="ignore"):
        return np.where(is_special, saved, (drawn * buffer.scale).clip(-largest, largest).astype(saved.dtype))
