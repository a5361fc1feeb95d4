"""The grader's handle on a GPU, which a process of its own holds."""

import ctypes
import multiprocessing
import os
from typing import Any, Protocol

from triton_mutate.grader.gpu.jobs import Faulted, Greeting, Job, Timed
from triton_mutate.grader.processes import start_module
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Reason, UsageError


class Timer(Protocol):
    """A GPU, or a turn at one that several graders share."""

    greeting: Greeting

    def run(self, job: Job, seconds: float) -> Timed | Faulted: ...

    def close(self) -> None: ...


class Gpu:
    def __init__(self, index: int = 0) -> None:
        self._index = index
        greeting = self._start()
        if not isinstance(greeting, Greeting):
            self.close()
            raise LookupError(greeting)
        self.greeting = greeting

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()

    def run(self, job: Job, seconds: float) -> Timed | Faulted:
        """A job that hangs or faults costs the process, and the next job gets a new one."""
        try:
            if self._process.poll() is not None:
                self._start()
            self._connection.send(job)
            late = Faulted(Reason.TIMEOUT, f"on the GPU, a kernel did not finish within {seconds:g} s", fatal=True)
            reply = self._connection.recv() if self._connection.poll(seconds) else late
        except (EOFError, OSError):
            reply = Faulted(None, "the process that uses the GPU died", fatal=True)
        if isinstance(reply, Faulted) and reply.fatal:
            self.close()
        return reply

    def _start(self) -> Any:
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = start_module("triton_mutate.grader.gpu.process", theirs.fileno(), dict(os.environ))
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
        if not settings.target or settings.target.capability == found.capability:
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
