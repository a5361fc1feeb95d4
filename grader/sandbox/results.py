"""Checks that a launcher never hands out the same memory twice, as a cached output or a ring of buffers does."""

import weakref
from collections import defaultdict
from collections.abc import Sequence

import torch

from triton_mutate.capture import torch_api


class ResultReused(Exception):
    pass


class Results:
    def __init__(self) -> None:
        self._calls = 0
        self._starts: dict[int, dict[int, int]] = defaultdict(dict)  # by storage and first byte: the call that had it
        self._last: list[weakref.ref[torch.Tensor]] = []
        self._has_said_so = False

    def note(self, outputs: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]) -> None:
        """The tape keeps every storage alive, so none is confused with a later one."""
        self._calls += 1
        given = {torch_api.storage_key(tensor.untyped_storage()) for tensor in inputs}
        self._last = []
        for output in outputs:
            if (storage := torch_api.storage_key(output.untyped_storage())) in given or not output.numel():
                continue
            earlier = self._starts[storage].setdefault(
                int(output.storage_offset()) * output.element_size(), self._calls
            )
            if earlier < self._calls:
                which = "the call before" if earlier == self._calls - 1 else f"{self._calls - earlier} calls before"
                raise ResultReused(
                    f"the launcher returns the memory that it returned {which}, and overwrites that result"
                )
            self._last.append(weakref.ref(torch_api.base_of(output)))

    def may_be_reused(self) -> bool:
        """True, once, if the launcher holds on to what it last returned."""
        is_held = not self._has_said_so and any(result() is not None for result in self._last)
        self._has_said_so |= is_held
        return is_held
