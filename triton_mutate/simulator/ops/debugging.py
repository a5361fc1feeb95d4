"""`tl.device_assert`, `tl.assume` and `tl.device_print`."""

from triton_mutate.ir.module import Operation
from triton_mutate.simulator.frame import Run, implements


@implements("tt.assert", "llvm.intr.assume", "tt.print")
def _watched(op: Operation) -> Run:
    """These do nothing by themselves. A check or the debugger watches them."""
    return lambda frame, *operands: None
