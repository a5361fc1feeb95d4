"""The process that owns the CUDA context. A kernel that hangs or faults ends only this."""

import gc
from multiprocessing.connection import Connection
from typing import Any

import torch
import triton

from triton_mutate.base import debug_log
from triton_mutate.base.workers import serve_parent
from triton_mutate.capture import triton_api
from triton_mutate.capture.target import Target
from triton_mutate.grader.gpu.bench import run_job
from triton_mutate.grader.gpu.jobs import Faulted, Greeting, SanitizerJob
from triton_mutate.grader.gpu.replay import run_check
from triton_mutate.grader.verdict import Reason

_KERNEL_FAULTS = {
    "illegal memory access": Reason.OUT_OF_BOUNDS,
    "misaligned address": Reason.RUNTIME_ERROR,
    "illegal instruction": Reason.RUNTIME_ERROR,
    "device-side assert": Reason.RUNTIME_ERROR,
    "unspecified launch failure": Reason.RUNTIME_ERROR,
    "out of resource": Reason.COMPILE_ERROR,
}


def open_gpu(index: int = 0) -> Target:
    """Make the GPU ready for replays, and describe it."""
    torch.cuda.set_device(index)
    properties: Any = torch.cuda.get_device_properties(index)
    torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    capability = 10 * properties.major + properties.minor
    return Target(
        capability,
        properties.name,
        properties.shared_memory_per_block_optin,
        properties.multi_processor_count,
        properties.max_threads_per_multi_processor,
        properties.L2_cache_size >> 20,
        round(properties.total_memory / 2**30),
        properties.clock_rate // 1000,
        properties.memory_clock_rate // 1000,
        properties.memory_bus_width,
    )


def main(connection: Connection) -> None:
    index = connection.recv()
    if not torch.cuda.is_available() or torch.version.hip:
        connection.send("torch cannot use an NVIDIA GPU here")
        return
    target = open_gpu(index)
    twins = (
        index for index in range(1, torch.cuda.device_count()) if torch.cuda.get_device_name(index) == target.device
    )
    connection.send(Greeting(target, triton_api.VERSION, tuple(twins)))
    gc.freeze()  # or a collection would walk all of torch, in the midst of a timing
    while True:
        job = connection.recv()
        try:
            for reply in [run_check(job)] if isinstance(job, SanitizerJob) else run_job(job):
                connection.send(reply)
        except Exception as error:
            connection.send(_fault(error, sanitized=isinstance(job, SanitizerJob)))


def _fault(error: Exception, sanitized: bool) -> Faulted:
    message = str(error).strip().partition("\n")[0] or type(error).__name__
    reason = next((reason for sign, reason in _KERNEL_FAULTS.items() if sign in message), None)
    if sanitized and "unspecified launch failure" in message:  # which is how the sanitizer stops a kernel
        reason, message = Reason.OUT_OF_BOUNDS, "compute-sanitizer found an invalid access to memory"
    if reason is None:
        message += f"; {debug_log.keep(error)}"
    return Faulted(reason, f"on the GPU: {message}", fatal=True)


if __name__ == "__main__":
    serve_parent(main)
