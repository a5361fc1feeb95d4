"""Checks that nothing reads memory before something has written it."""

from triton_mutate.simulator.faults import UnwrittenElement
from triton_mutate.simulator.observer import Check, MemoryAccess


class Uninitialized(Check):
    order = 20

    def before_access(self, access: MemoryAccess) -> None:
        flags = access.allocation.written
        if access.reads and flags is not None and not (written := access.active.gather(flags)).all():
            raise access.fault(UnwrittenElement, ~written)
