"""What a trace must satisfy before any of it is run."""

from collections.abc import Callable

from triton_mutate.base import limits
from triton_mutate.base.views import View
from triton_mutate.capture.target import grid_problem
from triton_mutate.capture.trace import Copy, Launch, Step, Sum, Trace, is_aligned, validate
from triton_mutate.grader.verdict import Failure, Reason, Undecided
from triton_mutate.seeds import Host
from triton_mutate.simulator.arguments import fits_parameters
from triton_mutate.simulator.kernel import Executable


def check_trace(
    trace: Trace,
    inputs: list[View],
    executable: Callable[[Launch], Executable],
    host: Host,
    gluon_only: bool,
    must_launch: bool = True,
) -> None:
    """Raise a `Failure` unless the trace is well formed, within the limits, and leaves the work to kernels.

    A launcher that has kernels need not launch one where fills and copies give the answer, as for a single column.
    """
    try:
        validate(trace, inputs)
        if not all(fits_parameters(executable(launch), launch.arguments) for launch in trace.launches):
            raise ValueError("a launch's arguments do not fit its kernel")
    except ValueError as error:
        raise Failure(Reason.RUNTIME_ERROR, f"the candidate's trace is malformed: {error}") from None
    for number, call in enumerate(trace.calls):
        if not call.launches and (must_launch or trace.launches):
            raise Failure(Reason.NOT_TRITON, f"the launcher launches no kernel{' when called again' * number}")
        if any(buffer.nbytes > limits.BUFFER_BYTES for buffer in call.buffers):
            raise Failure(Reason.RUNTIME_ERROR, f"the launcher allocates more than {limits.BUFFER_BYTES >> 30} GiB")
        if sum(buffer.nbytes for buffer in call.buffers) > limits.BUFFER_BYTES:
            raise Undecided(limits.TOO_MANY_BUFFERS)
        for step in call.steps:
            if isinstance(step, Launch):
                _check_launch(step, executable(step), gluon_only)
            else:
                _check_host_step(step, host)


def _check_launch(launch: Launch, kernel: Executable, gluon_only: bool) -> None:
    if gluon_only and not kernel.module.is_gluon:
        raise Failure(Reason.NOT_TRITON, "this task asks for Gluon, and this kernel is plain Triton", launch.line)
    if not all(is_aligned(launch.arguments[index]) for index in launch.kernel.divisible):
        message = "a kernel that was compiled for an argument aligned to 16 is launched with one that is not"
        raise Failure(Reason.RUNTIME_ERROR, message, launch.line)
    if problem := grid_problem(launch.grid):
        raise Failure(Reason.COMPILE_ERROR, problem, launch.line)


def _check_host_step(step: Step, host: Host) -> None:
    if isinstance(step, Sum) and Host.SUM not in host:
        raise Failure(Reason.NOT_TRITON, "the launcher calls torch's `sum` on data", step.line)
    if isinstance(step, Copy) and Host.COPY not in host:
        message = "the launcher copies data with torch, which for this op is the kernel's job"
        raise Failure(Reason.NOT_TRITON, message, step.line)
