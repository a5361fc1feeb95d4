"""Decides whose fault an exception in the recorder is: the candidate's, or a gap of ours."""

import os
import traceback
from pathlib import Path

from triton_mutate.base import limits, package
from triton_mutate.base.errors import CannotSimulate
from triton_mutate.capture.gaps import Gap, gap_behind
from triton_mutate.capture.trace import Configs
from triton_mutate.capture.triton_api.errors import explain_compile_error, innermost
from triton_mutate.grader.sandbox.compiler import diagnostics
from triton_mutate.grader.sandbox.loader import first_cause
from triton_mutate.grader.sandbox.protocol import CANDIDATE_FILE, Refusal
from triton_mutate.grader.sandbox.stream_order import StreamRace
from triton_mutate.grader.sandbox.tensors import NotTriton
from triton_mutate.grader.verdict import Reason


def refusal_for(error: BaseException, configs: Configs) -> Refusal:
    error = first_cause(error)
    frames = traceback.walk_tb(error.__traceback__)
    line = [None, *(line for frame, line in frames if frame.f_code.co_filename == CANDIDATE_FILE)][-1]
    reason: Reason | None = Reason.RUNTIME_ERROR
    message = f"{type(error).__name__}: {error}"
    if gap := _denied_by_sandbox(error):
        reason, message = None, str(gap)
    elif explained := explain_compile_error(error, CANDIDATE_FILE):
        detail, detail_line = diagnostics()
        reason, message, line = Reason.COMPILE_ERROR, detail or explained[0], explained[1] or detail_line or line
    elif isinstance(error, SyntaxError) and error.filename in (CANDIDATE_FILE, None):
        reason, message, line = Reason.COMPILE_ERROR, f"{type(error).__name__}: {error.msg}", error.lineno or None
    elif isinstance(error, NotTriton):
        reason, message = Reason.NOT_TRITON, str(error)
    elif isinstance(error, StreamRace):
        reason, message, line = Reason.RACE, str(error), error.line
    elif isinstance(error, CannotSimulate):  # the recorder reads a kernel to learn what it writes
        reason, message = None, error.message
    elif isinstance(error, SystemExit):
        message = "the candidate exited"
    elif isinstance(error, MemoryError):
        message = f"the candidate's Python used more than {limits.SANDBOX_MEMORY_BYTES >> 30} GiB of memory"
    elif gap := gap_behind(error):
        reason, message = None, str(gap)
    return Refusal.of(reason, message, line if line and 0 < line <= limits.SOURCE_BYTES else None, configs)


def _denied_by_sandbox(error: BaseException) -> Gap | None:
    """Outside the sandbox it might have worked. Only reading this package, which holds the seeds, is a fault."""
    denial = innermost(error, PermissionError)
    if denial is None or denial.errno is None:
        return None
    path = Path(os.path.abspath(os.fsdecode(denial.filename)) if isinstance(denial.filename, str | bytes) else "")
    if any(path.is_relative_to(folder) for folder in package.all_folders()):
        return None
    return Gap(f"the sandbox does not allow this (PermissionError: {denial})")
