"""Runs the checks under the autotune configs that were not chosen, since a GPU may pick any of them.

They run after the chosen one, on memory as it was before, and leave no trace in it.
"""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from triton_mutate.capture import torch_api
from triton_mutate.capture.triton_api.launches import Tuning
from triton_mutate.capture.triton_api.tuners import arguments_of, constexpr_names, has_heuristics, has_hooks
from triton_mutate.live.launch import LiveLaunch, bytes_of


def pattern_of(tuning: Tuning) -> Hashable:
    """The same for launches that compile alike, and in which each size is ragged against the same tiles.

    With tiles of 32 and 128, sizes 160 and 224 match. 96 does not, as it is less than one tile, nor does 256.
    """
    exact, by_magnitude, named = constexpr_names(tuning), has_heuristics(tuning), arguments_of(tuning)
    tiles = _sizes(value for name, value in named.items() if name in exact)
    for config in tuning.configs:
        sizes = _sizes(config.kwargs.values())
        tiles |= sizes | {first * second for first, second in itertools.combinations(sizes, 2)}  # as with split-K
    ordered = tuple(sorted(tiles))

    def outline(value: Any) -> Hashable:
        if isinstance(value, int):
            return _outline_of_size(value, ordered), by_magnitude and value.bit_length()
        if isinstance(value, tuple | list):
            return tuple(map(outline, value))
        if isinstance(value, torch.Tensor):
            is_aligned = value.storage_offset() * value.element_size() % 16 == 0
            return value.dtype, is_aligned, value.is_contiguous(), outline(value.shape), outline(value.numel())
        if isinstance(getattr(value, "base", None), torch.Tensor):
            return outline(value.base), outline(getattr(value, "shape", ()))
        return type(value).__name__

    with torch_api.no_function_modes():
        arguments = tuple((name, repr(value) if name in exact else outline(value)) for name, value in named.items())
    pruned = tuple(map(str, tuning.configs)) if len(tuning.configs) < len(tuning.tuner.configs) else ()
    return tuning.tuner, pruned, arguments


def _sizes(settings: Iterable[Any]) -> set[int]:
    return {value for value in settings if type(value) is int and value > 1}


@lru_cache(maxsize=4096)
def _outline_of_size(size: int, tiles: tuple[int, ...]) -> Hashable:
    """What the compiler specialises on, and how the size stands to each tile."""
    return min(size, 2), size % 16 == 0, size < 2**31, *((size % tile == 0, size > tile) for tile in tiles)


class Rehearsal:
    """One autotuned launch under all its configs."""

    def __init__(self, tuning: Tuning) -> None:
        self.config: Any = None  # the one under way, once the chosen one has run
        self.name = self.kernel = ""  # and its identity, once it has been launched
        self._tuning = tuning
        self._before: dict[torch.UntypedStorage, np.ndarray] = {}
        self._after: dict[torch.UntypedStorage, np.ndarray] = {}
        self._passed: set[Hashable] = set()
        self._has_run = False
        self._has_hooks = has_hooks(tuning)
        if self._has_hooks:  # they may write to any argument
            with torch_api.no_function_modes():
                self._keep(list(_storages(list(arguments_of(tuning).values()))))

    def run(self, launch: LiveLaunch, storages: Iterable[torch.UntypedStorage], run: Callable[[], None]) -> None:
        """Call `run`, unless this is another config under which the checks could find nothing new."""
        __tracebackhide__ = True
        self.name, self.kernel = launch.name, launch.identity
        warps = launch.kernel.options.num_warps  # they matter to waits, and to races within a program
        warps = warps if launch.executable.waits else 1 + (warps > 1 and not launch.is_repeatable)
        key = (launch.kernel.ir, launch.grid, repr(launch.arguments), warps)
        if self.config is None or key not in self._passed:
            buffers = zip(storages, launch.memory, strict=True)
            self._keep(storage for storage, buffer in buffers if buffer in launch.written)
            self._has_run = True
            run()
            self._passed.add(key)

    def run_others(self, chosen: Any, run: Callable[[Any], None]) -> None:
        self._after = {storage: bytes_of(storage).copy() for storage in self._before}
        try:
            for config in self._tuning.configs:
                if config is not chosen:
                    if self._has_run or self._has_hooks:
                        _restore(self._before)
                    self.config, self._has_run = config, False
                    run(config)
        finally:
            _restore(self._before | self._after)

    def _keep(self, storages: Iterable[torch.UntypedStorage]) -> None:
        for storage in storages:
            if storage not in self._before:
                self._before[storage] = bytes_of(storage).copy()


def _restore(contents: dict[torch.UntypedStorage, np.ndarray]) -> None:
    for storage, content in contents.items():
        bytes_of(storage)[:] = content


def _storages(value: Any) -> Iterator[torch.UntypedStorage]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _storages(item)
    elif isinstance(tensor := getattr(value, "base", value), torch.Tensor):
        yield tensor.untyped_storage()


def describe_config(config: Any) -> str:
    settings = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    return ", ".join(f"{name}={value}" for name, value in settings.items())
