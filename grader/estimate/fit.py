"""Fits a card's constants to timings, and the width of its ranges to the errors that remain."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TypeVar

import msgspec
import numpy as np
from scipy.optimize import least_squares, minimize

from triton_mutate.grader.card import Card, Constants, Spread
from triton_mutate.grader.estimate.model import time_of
from triton_mutate.grader.estimate.ratio import LIMITS, half_width
from triton_mutate.grader.estimate.work import Shapes, Work

COVERAGE = 0.93  # of the kernels that are fitted, so that nine in ten of any others are covered
_PULL = 0.05  # towards the constants that a fit starts from, which keeps those that the timings say little about
_USUAL_ERROR = 0.05  # larger ones count for less than their squares
_SHARES = ("read_efficiency", "write_efficiency", "tensor_efficiency", "l2_share", "serial_share")  # at most 1
Shares = dict[str, np.ndarray]
Fitted = TypeVar("Fitted", Constants, Spread)


@dataclass(frozen=True)
class Timed:
    """A kernel that was timed beside its op's seed, on the same shapes."""

    family: str
    profiles: Shapes
    seed_profiles: Shapes
    us: tuple[float, ...]
    seed_us: tuple[float, ...]


class _Stack:
    """All the steps of many kernels as one `Work`, and how their times add up."""

    def __init__(self, kernels: Sequence[Shapes]) -> None:
        shapes = [configs for kernel in kernels for configs in kernel]
        calls = [steps.profiles for configs in shapes for steps in configs]
        works = [profile.work for call in calls for profile in call]
        self._work = Work(*(np.array([getattr(work, field.name) for work in works], float) for field in fields(Work)))
        self._call, self._shape, self.kernel = (
            np.repeat(np.arange(len(groups)), [len(group) for group in groups]) for groups in (calls, shapes, kernels)
        )
        self._firsts = np.flatnonzero(np.diff(self._shape, prepend=-1))

    def times(self, card: Card) -> np.ndarray:
        """Of each shape, under its fastest config."""
        return np.minimum.reduceat(np.bincount(self._call, time_of(self._work, card).us), self._firsts)

    def shares(self, card: Card) -> Shares:
        """Of each kernel."""
        time = time_of(self._work, card)
        us = np.bincount(self._call, time.us)
        best = np.lexsort((us, self._shape))[self._firsts]
        return {name: self.mean((np.bincount(self._call, time.us * time.shares[name]) / us)[best]) for name in LIMITS}

    def mean(self, of_shapes: np.ndarray) -> np.ndarray:
        return np.bincount(self.kernel, of_shapes) / np.bincount(self.kernel)


class Timings:
    def __init__(self, timed: Sequence[Timed]) -> None:
        seeds = {id(one.seed_profiles): one.seed_profiles for one in timed}
        self._ours, self._seeds = _Stack([one.profiles for one in timed]), _Stack([*seeds.values()])
        self._seed_of = np.array([[*seeds].index(id(one.seed_profiles)) for one in timed])
        self._log_us = np.log(np.concatenate([one.us for one in timed]))
        self.log_ratios = self._ours.mean(self._log_us - np.log(np.concatenate([one.seed_us for one in timed])))

    def errors(self, card: Card) -> tuple[np.ndarray, np.ndarray]:
        """As logs of the estimate over the measurement: of each kernel's ratio, and of its time on each shape."""
        ours, seeds = np.log(self._ours.times(card)), np.log(self._seeds.times(card))
        return self._ours.mean(ours) - self._seeds.mean(seeds)[self._seed_of] - self.log_ratios, ours - self._log_us

    def shares(self, card: Card) -> tuple[Shares, Shares]:
        return self._ours.shares(card), {name: of[self._seed_of] for name, of in self._seeds.shares(card).items()}

    def fit_constants(self, card: Card) -> Card:
        start = _logs(card.constants)
        weights = np.bincount(self._ours.kernel)[self._ours.kernel] ** -0.5  # so that each kernel counts the same

        def with_constants(logs: np.ndarray) -> Card:
            return msgspec.structs.replace(card, constants=_of_logs(Constants, logs))

        def residuals(logs: np.ndarray) -> np.ndarray:
            ratios, times = self.errors(with_constants(logs))
            return np.concatenate([_tamed(ratios), _tamed(times) * weights, (logs - start) * _PULL])

        most = np.array([1e-6 if name in _SHARES else 15 for name in Constants.__struct_fields__])
        found = least_squares(residuals, np.minimum(start, most - 1e-6), bounds=(-15, most), ftol=1e-3, max_nfev=40)
        return with_constants(found.x)


def fit(timed: Sequence[Timed], start: Card) -> Card:
    """The ranges come from the errors on each family under constants that were fitted without it."""
    families = sorted({one.family for one in timed})
    errors, ratios, shares = [], [], []
    for family in families:
        others = [one for one in timed if one.family != family]
        card = Timings(others or timed).fit_constants(start)
        left_out = Timings([one for one in timed if one.family == family])
        errors.append(left_out.errors(card)[0])
        ratios.append(errors[-1] + left_out.log_ratios)
        shares.append(left_out.shares(card))
    ours, theirs = (
        {name: np.concatenate([one[name] for one in side]) for name in LIMITS} for side in zip(*shares, strict=True)
    )
    spread = _fit_spread(abs(np.concatenate(errors)), ours, theirs, np.concatenate(ratios), start.spread)
    return msgspec.structs.replace(Timings(timed).fit_constants(start), spread=spread, kernels=len(timed))


def _fit_spread(errors: np.ndarray, ours: Shares, theirs: Shares, log_ratios: np.ndarray, spread: Spread) -> Spread:
    """The narrowest ranges, by the quantile loss, that hold the wanted share of the errors."""
    start = _logs(spread)

    def loss(logs: np.ndarray) -> float:
        beyond = errors - half_width(ours, theirs, log_ratios, _of_logs(Spread, logs))
        return np.maximum(COVERAGE * beyond, (COVERAGE - 1) * beyond).sum() + _PULL * ((logs - start) ** 2).sum()

    found = minimize(loss, start, method="Powell", bounds=[(-5, 0)] * len(start), options={"ftol": 1e-3})
    return _of_logs(Spread, found.x)


def _tamed(errors: np.ndarray) -> np.ndarray:
    """Whose squares grow only as fast as the errors themselves."""
    return errors / (1 + (errors / _USUAL_ERROR) ** 2) ** 0.25


def _logs(values: Constants | Spread) -> np.ndarray:
    return np.log(msgspec.structs.astuple(values))


def _of_logs(kind: type[Fitted], logs: np.ndarray) -> Fitted:
    return kind(*np.exp(logs).tolist())
