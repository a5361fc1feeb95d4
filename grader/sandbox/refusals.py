"""Decides whose fault an exception in the recorder is: the candidate's, or a gap of ours."""

import traceback

from triton_mutate.base import limits
from triton_mutate.capture.cuda import Gap
from triton_mutate.capture.trace import Configs
from triton_mutate.capture.triton_api.errors import explain_compile_error
from triton_mutate.grader.sandbox.compiler import diagnostics
from triton_mutate.grader.sandbox.protocol import CANDIDATE_FILE, Refusal
from triton_mutate.grader.sandbox.tensors import NotTriton
from triton_mutate.grader.verdict import Reason


def refusal_for(error: BaseException, configs: Configs) -> Refusal:
    frames = traceback.walk_tb(error.__traceback__)
    line = [None, *(line for frame, line in frames if frame.f_code.co_filename == CANDIDATE_FILE)][-1]
    reason: Reason | None = Reason.RUNTIME_ERROR
    message = f"{type(error).__name__}: {error}"
    if explained := explain_compile_error(error, CANDIDATE_FILE):
        detail, detail_line = diagnostics()
        reason, message, line = Reason.COMPILE_ERROR, detail or explained[0], explained[1] or detail_line or line
    elif isinstance(error, SyntaxError) and error.filename in (CANDIDATE_FILE, None):
        reason, message, line = Reason.COMPILE_ERROR, f"{type(error).__name__}: {error.msg}", error.lineno or None
    elif isinstance(error, NotTriton):
        reason, message = Reason.NOT_TRITON, str(error)
    elif isinstance(error, Gap):
        reason, message = None, str(error)
    elif isinstance(error, SystemExit):
        message = "the candidate exited"
    elif isinstance(error, MemoryError):
        message = f"the candidate's Python used more than {limits.SANDBOX_MEMORY_BYTES >> 30} GiB of memory"
    elif any(sign in message for sign in ("compiled with CUDA", "No CUDA GPUs", "NVIDIA driver", "'CUDA' backend")):
        reason, message = None, f"there is no stand-in for this use of CUDA ({message.splitlines()[0]})"
    return Refusal.of(reason, message, line if line and 0 < line <= limits.SOURCE_BYTES else None, configs)
