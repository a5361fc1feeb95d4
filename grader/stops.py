"""Turns what stops the simulator into what stops grading, and says which case that belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager

from triton_mutate.base.errors import CannotSimulate, Unsupported
from triton_mutate.capture.trace import Trace
from triton_mutate.grader.verdict import Failure, NeedsGpu, Reason, Stop, Undecided
from triton_mutate.seeds import Case
from triton_mutate.simulator.faults import KernelFault
from triton_mutate.simulator.messages import describe


@contextmanager
def as_stop() -> Iterator[None]:
    try:
        yield
    except KernelFault as fault:
        raise Failure(Reason(fault.finding.kind), describe(fault.finding), fault.line, fault.finding) from None
    except CannotSimulate as gap:
        raise (NeedsGpu if isinstance(gap, Unsupported) else Undecided)(gap.message, gap.line) from None


@contextmanager
def about(case: Case, trace: Trace | None = None) -> Iterator[None]:
    """Say which case and config anything that stops grading belongs to."""
    try:
        yield
    except Stop as stop:
        if stop.case is None:
            stop.case, stop.origin = str(case), (case, trace)
        stop.configs = stop.configs or (trace.configs if trace else ())
        raise
