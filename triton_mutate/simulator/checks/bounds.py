"""Checks that each access stays within its tensor's own elements."""

import numpy as np

from triton_mutate.simulator.faults import DescriptorOutsideView, OutsideAllocation, OutsideView
from triton_mutate.simulator.observer import Check, MemoryAccess


class Bounds(Check):
    order = 10

    def on_overrun(self, access: MemoryAccess, outside: np.ndarray) -> None:
        raise access.fault(OutsideAllocation, outside)

    def before_access(self, access: MemoryAccess) -> None:
        flags = access.allocation.inside
        if flags is not None and not (inside := access.active.gather(flags)).all():
            overhangs = access.op.name.startswith("tt.descriptor") and not access.op.results
            raise access.fault(DescriptorOutsideView if overhangs else OutsideView, ~inside)
