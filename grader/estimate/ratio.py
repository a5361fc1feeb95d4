"""A candidate's estimated time against the seed's: the ratio, its range and its reasons."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from triton_mutate.grader.card import Card, Spread
from triton_mutate.grader.estimate.hazards import Found, find_hazards
from triton_mutate.grader.estimate.model import Time, roofline_us, time_of
from triton_mutate.grader.estimate.work import Number, Profile, Shapes
from triton_mutate.grader.sandbox.protocol import CANDIDATE_FILE
from triton_mutate.grader.verdict import Estimate, Hazard, ShapeTiming, Slowdown

LIMITS = tuple(name for name in Spread.__struct_fields__ if name not in ("least", "distance", "shared_error"))
LEAST_COST = 0.03  # the share of the time that is worth a word
_MOST_REASONS = 4
_UNCALIBRATED = 2.0  # times as wide a range


@dataclass(frozen=True)
class _Side:
    """On each case, the steps of the fastest config and their time."""

    steps: list[list[Profile]]
    times: list[Time]

    @classmethod
    def of(cls, shapes: Shapes, card: Card) -> "_Side":
        best = [
            min(((total_time(steps.profiles, card), steps.profiles) for steps in configs), key=lambda pair: pair[0].us)
            for configs in shapes
        ]
        return cls([profiles for _, profiles in best], [time for time, _ in best])

    @property
    def shares(self) -> dict[str, float]:
        return {name: statistics.fmean(time.shares[name] for time in self.times) for name in LIMITS}

    def hazards(self, card: Card) -> dict[Hazard, tuple[float, Found]]:
        """Each one's cost, as the log of a ratio of times, and where it is worst."""
        costs: dict[Hazard, float] = defaultdict(float)
        worst: dict[Hazard, tuple[float, Found]] = {}
        for profiles, time in zip(self.steps, self.times, strict=True):
            shares: dict[Hazard, float] = defaultdict(float)
            for found in find_hazards(profiles, card):
                shares[found.hazard] += found.us / time.us
                if found.us / time.us >= worst.get(found.hazard, (0,))[0]:
                    worst[found.hazard] = found.us / time.us, found
            for hazard, share in shares.items():
                costs[hazard] -= math.log(max(1 - share, 0.001)) / len(self.times)
        return {hazard: (cost, worst[hazard][1]) for hazard, cost in costs.items()}


def total_time(profiles: Sequence[Profile], card: Card) -> Time:
    times = [time_of(profile.work, card) for profile in profiles]
    us = float(sum(time.us for time in times)) or card.constants.launch_us
    return Time(us, {name: float(sum(time.shares[name] * time.us for time in times)) / us for name in LIMITS})


def half_width(ours: Mapping[str, Number], theirs: Mapping[str, Number], log_ratio: Number, spread: Spread) -> Number:
    """Of the range, as a log. An error in a limit that decides both sides alike partly cancels."""
    variance = sum(
        getattr(spread, name) ** 2
        * ((ours[name] - theirs[name]) ** 2 + spread.shared_error**2 * ours[name] * theirs[name])
        for name in LIMITS
    )
    return np.sqrt(spread.least**2 + (spread.distance * log_ratio) ** 2 + variance)


def range_factor(ours: Mapping[str, float], theirs: Mapping[str, float], card: Card, ratio: float = 1) -> float:
    """From an estimate to either end of its range."""
    return math.exp(half_width(ours, theirs, math.log(ratio), card.spread) * (1 if card.kernels else _UNCALIBRATED))


def compare(cases: Sequence[str], candidate: Shapes, seed: Shapes, card: Card) -> Estimate:
    ours, theirs = _Side.of(candidate, card), _Side.of(seed, card)
    shapes = tuple(
        ShapeTiming(case, round(one.us, 1), round(other.us, 1))
        for case, one, other in zip(cases, ours.times, theirs.times, strict=True)
    )
    ratio = statistics.geometric_mean(one.us / other.us for one, other in zip(ours.times, theirs.times, strict=True))
    shares = ours.shares
    factor = range_factor(shares, theirs.shares, card, ratio)
    roofline = statistics.geometric_mean(
        time.us / max(min(roofline_us(one, card), roofline_us(other, card)), 1e-3)
        for time, one, other in zip(ours.times, ours.steps, theirs.steps, strict=True)
    )
    return Estimate(
        round(ratio, 3),
        round(ratio / factor, 3),
        round(ratio * factor, 3),
        max(shares, key=shares.__getitem__),
        card.target,
        card.device,
        bool(card.kernels),
        round(roofline, 2),
        _reasons(ours.hazards(card), theirs.hazards(card)) if ratio > 1 + LEAST_COST else (),
        shapes,
    )


def _reasons(
    ours: dict[Hazard, tuple[float, Found]], theirs: dict[Hazard, tuple[float, Found]]
) -> tuple[Slowdown, ...]:
    reasons = []
    for hazard, (cost, found) in ours.items():
        share = 1 - math.exp(theirs.get(hazard, (0.0,))[0] - cost)
        file, line = found.place
        if share >= LEAST_COST and not (hazard is Hazard.NO_TENSOR_CORES and hazard in theirs):
            reasons.append(Slowdown(hazard, line if file == CANDIDATE_FILE else None, round(share, 3), found.message))
    return tuple(sorted(reasons, key=lambda reason: -reason.cost)[:_MOST_REASONS])
