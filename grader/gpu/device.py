"""The grader's handle on a GPU, which a process of its own holds."""

import ctypes
import os
from collections.abc import Sequence
from typing import Any, Protocol

from triton_mutate.base.errors import UsageError
from triton_mutate.base.workers import SupervisedWorker, WorkerDied, WorkerStuck
from triton_mutate.grader.gpu.jobs import Faulted, Greeting, SanitizerJob, TimingJob
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Reason

_SANITIZER = ("compute-sanitizer", "--padding", "4096")
_NO_SANITIZER = "compute-sanitizer, which could run it on the GPU instead, is missing or does not start"


class Timer(Protocol):
    """What runs jobs on a GPU: a `Gpu` itself, or a pool's worker's link to the pool's GPUs."""

    greeting: Greeting

    def run(self, job: TimingJob | SanitizerJob, seconds: float) -> list[Any]: ...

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
        self._worker.close()
        if self._sanitized:
            self._sanitized.close()

    def run(self, job: TimingJob | SanitizerJob, seconds: float) -> list[Any]:
        """The replies, each within `seconds`. After a hang or a fault, the next job gets a new process."""
        if isinstance(job, SanitizerJob) and not self._under:
            try:
                self._sanitized = self._sanitized or Gpu(self._index, _SANITIZER)
            except (LookupError, OSError):
                return [Faulted(None, _NO_SANITIZER)]
            return self._sanitized.run(job, seconds)
        replies: list[Any] = []
        try:
            if not self._worker.process.alive:
                self._start()
            self._worker.send(job)
            for _ in job.pairs if isinstance(job, TimingJob) else [job]:
                replies.append(self._worker.receive(seconds))
                if isinstance(replies[-1], Faulted):
                    break
        except WorkerStuck:
            late = f"on the GPU, a kernel did not finish within {seconds:g} s"
            replies.append(Faulted(Reason.TIMEOUT, late, fatal=True))
        except WorkerDied as died:
            replies.append(Faulted(None, f"the process that uses the GPU died; {died}", fatal=True))
        if isinstance(replies[-1], Faulted) and replies[-1].fatal:
            self.close()
        return replies

    def _start(self) -> Any:
        exact = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"} if self._under else {}  # each tensor an allocation of its own
        self._worker = SupervisedWorker("triton_mutate.grader.gpu.process", os.environ | exact, self._under)
        self._worker.send(self._index)
        try:
            return self._worker.receive()
        except WorkerDied as died:
            return f"the process that uses the GPU did not start; {died}"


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
