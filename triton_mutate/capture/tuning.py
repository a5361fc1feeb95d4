"""Stands in for the autotuner's choice of config, which needs a clock."""

import contextlib
import itertools
from typing import Any

from triton_mutate.base import limits
from triton_mutate.capture.trace import Config, Configs, bounded
from triton_mutate.capture.triton_api.errors import SKIPPED_BY_TUNER
from triton_mutate.capture.triton_api.launches import Tuning


class Chooser:
    """Gives each autotuner the config that `choices` names for it, or the next one that compiles."""

    def __init__(self, choices: tuple[int, ...] = (), cached: dict[tuple[Any, str], list[Any]] | None = None) -> None:
        """`cached` has, by autotuner and key, the configs that an earlier call may have left in its cache."""
        self.choices = choices
        self._cached = {} if cached is None else cached
        self.in_trial = False  # the launch under way is one that the autotuner would time
        self.tuners: dict[Any, tuple[int, Any]] = {}  # for each autotuner that ran: how many configs, and which one
        self.tuned: set[tuple[Any, str]] = set()

    def tune(self, tuning: Tuning) -> Any:
        tuner, earlier = tuning.tuner, self._cached.setdefault((tuning.tuner, tuning.key), [])
        # An autotuner that has seen a key prunes no more, so a config that suited other arguments runs on these too.
        if earlier != tuning.configs:  # quick if they are the very same; comparing two configs is not
            new = [config for config in tuning.configs if config not in earlier] if earlier else tuning.configs
            tuning.configs = [*tuning.configs, *(config for config in earlier if config not in tuning.configs)]
            earlier += new
        configs = tuning.configs
        position = list(self.tuners).index(tuner) if tuner in self.tuners else len(self.tuners)
        wanted = self.choices[position] % len(configs) if position < len(self.choices) else 0
        *preferred, last = configs[wanted:] + configs[:wanted]
        if wanted:  # the autotuner times the losers too, and what they wrote is still there
            with contextlib.suppress(*SKIPPED_BY_TUNER):
                self._time(tuning, configs[wanted - 1])
        for config in preferred:
            with contextlib.suppress(*SKIPPED_BY_TUNER):
                return self._run(tuning, config)
        return self._run(tuning, last)

    @property
    def chosen(self) -> Configs:
        """The config of each autotuner that has several."""
        return tuple(_as_data(config) for count, config in self.tuners.values() if count > 1)[: limits.CONFIGS]

    def _run(self, tuning: Tuning, config: Any) -> Any:
        self.tuners[tuning.tuner] = (len(tuning.configs), config)
        self._time(tuning, config)
        if len(tuning.configs) > 1:
            self.tuned.add((tuning.tuner, tuning.key))
        return tuning.run(config)

    def _time(self, tuning: Tuning, config: Any) -> None:
        if len(tuning.configs) > 1 and (tuning.tuner, tuning.key) not in self.tuned:
            self.in_trial = True
            try:
                tuning.trial(config)
            finally:
                self.in_trial = False


def _as_data(config: Any) -> Config:
    settings = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    return Config(tuple((bounded(name), bounded(str(value))) for name, value in settings.items())[: limits.CONFIGS])


def other_choices(counts: list[int]) -> list[tuple[int, ...]]:
    """With `()`, these give each config of each autotuner, and then each pair of configs of each two."""
    singles = [(0,) * position + (choice,) for position, count in enumerate(counts) for choice in range(1, count)]
    pairs = (first + second[len(first) :] for second in singles for first in singles if len(first) < len(second))
    return [*singles, *itertools.islice(pairs, limits.CONFIGS)]
