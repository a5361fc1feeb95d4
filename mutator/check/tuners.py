"""Has every launch of an input run under the config that is asked for, whatever a library has wrapped round it."""

import gc
from functools import partial
from typing import Any

import triton

from triton_mutate.capture.tuning import Chooser
from triton_mutate.mutator.probes.helpers import forget_configs

_MOST_TUNERS = 256


class _EveryKey(set[Any]):
    def __contains__(self, key: object) -> bool:
        return True


class Tuners:
    def __init__(self, chooser: Chooser) -> None:
        self._chooser, self._wrappers = chooser, list[Any]()

    def take_over(self) -> None:
        """Of the kernels that have been imported. A subclass of the autotuner may time the configs by itself."""
        gc.unfreeze()
        found = (thing for thing in gc.get_objects() if issubclass(type(thing), triton.KernelInterface))
        self._wrappers = [kernel for kernel in found if not type(kernel).__module__.startswith("triton.")]
        gc.freeze()
        for tuner in self._wrappers:
            if isinstance(tuner, triton.runtime.Autotuner) and "super" not in type(tuner).run.__code__.co_names:
                tuner.run = partial(triton.runtime.Autotuner.run, tuner)

    def choose(self, config: int, with_trials: bool) -> None:
        """`with_trials`, each autotuner times its configs first, as it does on its first call."""
        for wrapper in self._wrappers:
            forget_configs(wrapper)
        self._chooser.tuners.clear()
        self._chooser.choices = (config,) * _MOST_TUNERS
        self._chooser.tuned = set() if with_trials else _EveryKey()
