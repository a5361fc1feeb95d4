"""The grader's handle on a GPU, which a process of its own holds."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
from collections.abc import Sequence
from typing import Any, Protocol

from triton_mutate.grader.gpu.jobs import Check, Faulted, Greeting, Job
from triton_mutate.grader.processes import start_module
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Reason, UsageError

_SANITIZER = ("compute-sanitizer", "--padding", "4096")
_NO_SANITIZER = "compute-sanitizer, which could run it on the GPU instead, is missing or does not start"


class Timer(Protocol):
    """A GPU, or a turn at one that several graders share."""

    greeting: Greeting

    def run(self, job: Job | Check, seconds: float) -> list[Any]: ...

    def close(self) -> None: ...


class Gpu:
    def __init__(self, index: int = 0, under: Sequence[str] = ()) -> None:
        self._index, self._under = index, under
        self._sanitized: Gpu | None = None
        greeting = self._start()
        if not isinstance(greeting, Greeting):
            self.close()
            raise LookupError(greeting)
        self.greeting = greeting

    def close(self) -> None:
        self._connection.close()
        with contextlib.suppress(ProcessLookupError):
            if self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        if self._sanitized:
            self._sanitized.close()

    def run(self, job: Job | Check, seconds: float) -> list[Any]:
        """The replies, each within `seconds`. After a hang or a fault, the next job gets a new process."""
        if isinstance(job, Check) and not self._under:
            try:
                self._sanitized = self._sanitized or Gpu(self._index, _SANITIZER)
            except (LookupError, OSError):
                return [Faulted(None, _NO_SANITIZER)]
            return self._sanitized.run(job, seconds)
        late = Faulted(Reason.TIMEOUT, f"on the GPU, a kernel did not finish within {seconds:g} s", fatal=True)
        replies: list[Any] = []
        try:
            if self._process.poll() is not None:
                self._start()
            self._connection.send(job)
            for _ in job.contests if isinstance(job, Job) else [job]:
                replies.append(self._connection.recv() if self._connection.poll(seconds) else late)
                if isinstance(replies[-1], Faulted):
                    break
        except (EOFError, OSError):
            replies.append(Faulted(None, "the process that uses the GPU died", fatal=True))
        if isinstance(replies[-1], Faulted) and replies[-1].fatal:
            self.close()
        return replies

    def _start(self) -> Any:
        self._connection, theirs = multiprocessing.Pipe()
        exact = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"} if self._under else {}  # each tensor an allocation of its own
        with theirs:
            self._process = start_module(
                "triton_mutate.grader.gpu.process", theirs.fileno(), os.environ | exact, self._under
            )
        try:
            self._connection.send(self._index)
            return self._connection.recv()
        except (EOFError, OSError):
            return "the process that uses the GPU did not start"


def choose_gpu(settings: Settings) -> Gpu | None:
    """The first GPU, if there is one and the settings allow it."""
    if settings.device is Device.CPU:
        return None
    try:
        ctypes.CDLL("libcuda.so.1")
        gpu = Gpu()
        found = gpu.greeting.target
        if not settings.target or settings.target.name == found.name:
            return gpu
        gpu.close()
        why = f"the GPU is {found.name}, not {settings.target.name}"
    except OSError:
        why = "there is no NVIDIA driver"
    except LookupError as error:
        why = str(error)
    if settings.device is Device.CUDA:
        raise UsageError(f"cannot use --device cuda: {why}")
    return None
