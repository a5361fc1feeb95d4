"""Checks that inputs keep their values. Storing what an element holds already is no change."""

import numpy as np

from triton_mutate.ir.dtypes import bits
from triton_mutate.ir.memory_effects import Use
from triton_mutate.simulator.faults import InputChanged
from triton_mutate.simulator.observer import Check, MemoryAccess


class ReadOnly(Check):
    order = 30
    _before_atomic: np.ndarray

    def before_access(self, access: MemoryAccess) -> None:
        if not access.allocation.read_only:
            return
        if access.stored is not None:
            _require_same(access, access.stored)
        elif access.use is Use.ATOMIC:
            self._before_atomic = access.contents()

    def after_access(self, access: MemoryAccess) -> None:
        if access.allocation.read_only and access.use is Use.ATOMIC:
            _require_same(access, self._before_atomic)


def _require_same(access: MemoryAccess, values: np.ndarray) -> None:
    if (changed := bits(access.contents()) != bits(values)).any():
        raise access.fault(InputChanged, changed, Use.WRITE)
