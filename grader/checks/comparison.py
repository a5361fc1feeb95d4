"""Judges an output against the float64 reference.

A fixed tolerance passes narrow accumulators on small inputs and fails honest sums on long ones. So each element may
be off by two roundings to the output's dtype, plus the slack that its op allows for fp32 arithmetic; and all the
elements together may be off by little more than one rounding's worth.
"""

import ml_dtypes
import numpy as np

from triton_mutate.grader.verdict import Failure, Reason
from triton_mutate.ir.dtypes import is_float, widen
from triton_mutate.seeds import Expected

_NORM_FACTOR = 1.6  # rounding twice gives √2
_NORM_NEEDS = 256  # with fewer elements, the norm of the errors is too much a matter of luck
_IMPRECISE_BELOW = 0.03  # of the size of the values: an error that a narrow float could explain
_FLUSHED = 2.0**-124  # GPUs may flush denormal fp32 intermediates to zero


class Reference:
    """One expected output, with its tolerances."""

    def __init__(self, expected: Expected, default_dtype: str) -> None:
        self.dtype = np.dtype(expected.dtype or default_dtype)
        self.value = np.asarray(expected.value)
        self.contiguous = expected.contiguous
        self._places: np.ndarray | None = None
        self.allowed: np.ndarray | float = expected.slack  # the error, per element
        self._is_open = np.isinf(expected.slack)  # the op leaves these elements open, so even NaN passes
        if not is_float(self.dtype):
            return
        info = ml_dtypes.finfo(self.dtype)
        epsilon, smallest = float(info.eps), max(float(info.smallest_subnormal), _FLUSHED)
        size = np.abs(self.value)
        size = np.where(np.isinf(size), 0, size)  # only the same infinity is close to one
        slack = expected.slack + epsilon * expected.rounded_terms + smallest
        self.allowed = size * epsilon * (1 + epsilon) + slack
        # Rounding errs evenly over one unit in the last place.
        spacing = (size.astype(np.float32).view(np.uint32) & 0x7F800000).view(np.float32).astype(np.float64) * epsilon
        self._rounding = spacing / 12**0.5
        self._rounding_norm = _norm(self._rounding)
        if expected.typical_terms is not None:
            slack = expected.slack + epsilon * expected.typical_terms + smallest
        slack = np.where(self._is_open, 0, slack)
        self._allowed_norm = _NORM_FACTOR * self._rounding_norm + _norm(np.broadcast_to(slack, size.shape))

    def check(self, name: str, got: np.ndarray, places: np.ndarray | None = None) -> None:
        """Raise a `Failure` unless `got`, which has the right shape and dtype, is close enough.

        If it is only some elements of an output, `places` has their indices, with a row for each axis.
        """
        self._places = places
        if not is_float(self.dtype):
            if (wrong := self.is_wrong(got)).any():
                raise Failure(Reason.WRONG_VALUES, f"{name} is wrong {self._where(got, wrong)}")
            return
        with np.errstate(all="ignore"):
            got = widen(got)
            error = np.abs(got - self.value)
            if self._is_open.any():
                error = np.where(self._is_open, 0, error)
            if not (error <= self.allowed).all():
                furthest = self.value + np.copysign(self.allowed, self.value)
                error = np.where(np.isinf(got) & (got == widen(furthest.astype(self.dtype))), 0, error)  # it overflows
                if (wrong := ~(error <= self.allowed)).any():
                    raise self._failure(name, got, error, wrong)
            if got.size >= _NORM_NEEDS and _norm(error) > self._allowed_norm and self._is_spread_out():
                raise self._imprecise(name, self._in_roundings(error), "")

    def is_wrong(self, got: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            if not is_float(got.dtype) and not np.any(self.allowed):
                return got != self.value
            got = widen(got) if is_float(got.dtype) else got.astype(np.float64)
            return ~((np.abs(got - self.value) <= self.allowed) | (got == self.value) | self._is_open)

    def excess(self, got: np.ndarray) -> float:
        """The error, as a multiple of what rounding alone gives."""
        return self._in_roundings(widen(got) - self.value) if is_float(self.dtype) else 0.0

    def _in_roundings(self, error: np.ndarray) -> float:
        return _norm(error) / max(self._rounding_norm, _FLUSHED)

    def _is_spread_out(self) -> bool:
        """Whether enough different values carry the norm for their rounding errors to average out."""
        squares = np.unique(self.value) ** 2
        return bool(squares.sum() ** 2 > _NORM_NEEDS / 4 * (squares**2).sum())

    def _failure(self, name: str, got: np.ndarray, error: np.ndarray, wrong: np.ndarray) -> Failure:
        typical = _norm(self.value) / self.value.size**0.5
        if (error <= _IMPRECISE_BELOW * (np.abs(self.value) + typical) + self.allowed).all():
            ratio = self._in_roundings(error)
            if ratio < 2:  # large elements that are right drown the others
                ratio = _norm(error[wrong]) / max(_norm(self._rounding[wrong]), _FLUSHED)
            return self._imprecise(name, ratio, f", {self._where(got, wrong)}")
        failure = Failure(Reason.WRONG_VALUES, f"{name} is wrong {self._where(got, wrong)}")
        failure.is_finite = bool(np.isfinite(got[wrong]).all())
        return failure

    def _imprecise(self, name: str, ratio: float, where: str) -> Failure:
        return Failure(
            Reason.IMPRECISE, f"{name} is close, but has {ratio:,.1f}× the error of rounding to {self.dtype}{where}"
        )

    def _where(self, got: np.ndarray, wrong: np.ndarray) -> str:
        first = first_index(wrong)
        found, expected = (
            f"{values[first]:.8g}" if is_float(self.dtype) else values[first] for values in (got, self.value)
        )
        if self._places is not None:
            sampled = f"in {np.count_nonzero(wrong):,} of {wrong.size:,} sampled elements"
            return f"{sampled}: {self._places[:, first[0]].tolist()} is {found}, and should be {expected}"
        return f"{extent(wrong)}: {list(first)} is {found}, and should be {expected}"


def first_index(marked: np.ndarray) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(marked.argmax(), marked.shape)))


def extent(marked: np.ndarray) -> str:
    """How many elements are marked, and the box that holds them."""
    count = np.count_nonzero(marked)
    if count == marked.size:
        return f"in all {count:,} elements" if count > 1 else "in its one element"
    box = ", ".join(f"{along.min()}:{along.max() + 1}" for along in marked.nonzero())
    return f"in {count:,} of {marked.size:,} elements, within [{box}]"


def _norm(values: np.ndarray) -> float:
    return float(np.linalg.norm(values.reshape(-1)))
