"""The slack of a reference that states none: some multiple of the error that it has itself in fp32.

The reference is run in fp32 and in float64 on a few inputs near the given ones. Any one element may be lucky, so each
gets the largest error of all that are no more than about twice its size. In a GELU, `1 + erf(x)` cancels near x = -5,
and so every result near zero may be off by 1e-7. A reference that rounds only once, such as `x + y`, gets no slack.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_FACTOR = 8  # a GPU's functions err by a few units where a CPU's err by half of one, and it adds in another order
_DISTANCES = (0, 2**-16, 2**-12, 2**-8, 2**-6, 2**-5, 2**-4)  # where a function levels off, only a long way helps
_LOWEST, _HIGHEST = -150, 130  # binary exponents, just past those of fp32


def measured_slack(
    outputs: Callable[[Sequence[Any]], Sequence[np.ndarray]], arguments: Sequence[Any]
) -> list[np.ndarray]:
    """One array for each output."""
    rng, exact = np.random.default_rng(0), outputs(arguments)
    worst = np.zeros((len(exact), _HIGHEST - _LOWEST + 2))
    for distance in _DISTANCES:
        narrow = [_near(x, rng, distance) if _has_floats(x) else x for x in arguments]
        wide = outputs([x.astype(np.float64) if _has_floats(x) else x for x in narrow]) if distance else exact
        try:
            rounded = outputs(narrow)
        except (RuntimeError, TypeError):  # torch mixes no dtypes, so a reference may work in float64 alone
            break
        for errors, value, true, found in zip(worst, exact, wide, rounded, strict=True):
            error = np.abs(found.astype(np.float32) - true.astype(np.float32))
            np.maximum.at(errors, _exponents(value), np.nan_to_num(error, posinf=0))
    allowed = _FACTOR * np.maximum.accumulate(worst, axis=1)
    return [errors[_exponents(value) + 1] for errors, value in zip(allowed, exact, strict=True)]


def _has_floats(argument: Any) -> bool:
    return isinstance(argument, np.ndarray) and argument.dtype.kind == "f"


def _near(x: np.ndarray, rng: np.random.Generator, distance: float) -> np.ndarray:
    return np.asarray(x * (1 - distance * rng.random(x.shape)), np.float32)


def _exponents(values: np.ndarray) -> np.ndarray:
    sizes = np.abs(np.nan_to_num(values.astype(np.float64))).clip(2.0**_LOWEST, 2.0 ** (_HIGHEST - 1))
    return np.frexp(sizes)[1] - _LOWEST
