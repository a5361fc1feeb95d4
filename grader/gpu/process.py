"""The process that owns the CUDA context. A kernel that hangs or faults ends only this."""

import os
import select
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

import torch
import triton

from triton_mutate.grader import triton_api
from triton_mutate.grader.gpu.bench import run_job
from triton_mutate.grader.gpu.jobs import Faulted, Greeting
from triton_mutate.grader.target import Target
from triton_mutate.grader.verdict import Reason

_KERNEL_FAULTS = {
    "illegal memory access": Reason.OUT_OF_BOUNDS,
    "misaligned address": Reason.RUNTIME_ERROR,
    "illegal instruction": Reason.RUNTIME_ERROR,
    "device-side assert": Reason.RUNTIME_ERROR,
    "unspecified launch failure": Reason.RUNTIME_ERROR,
    "out of resource": Reason.COMPILE_ERROR,
}


def open_gpu() -> Target:
    """Make the GPU ready for replays, and describe it."""
    properties: Any = torch.cuda.get_device_properties(0)
    torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    capability = 10 * properties.major + properties.minor
    return Target(
        capability, properties.name, properties.shared_memory_per_block_optin, properties.multi_processor_count
    )


def main(connection: Connection) -> None:
    if not torch.cuda.is_available() or torch.version.hip:
        connection.send("torch cannot use an NVIDIA GPU here")
        return
    connection.send(Greeting(open_gpu(), triton_api.VERSION))
    while True:
        job = connection.recv()
        try:
            connection.send(run_job(job))
        except Exception as error:
            message = str(error).strip().partition("\n")[0] or type(error).__name__
            reason = next((reason for sign, reason in _KERNEL_FAULTS.items() if sign in message), None)
            connection.send(Faulted(reason, f"on the GPU: {message}", fatal=True))


def _exit_on_hang_up(descriptor: int) -> None:
    """Leave with the grader, even while a kernel hangs."""
    events = select.poll()
    events.register(descriptor, select.POLLHUP)
    events.poll()
    os._exit(0)


if __name__ == "__main__":
    try:
        channel = Connection(int(sys.argv[1]))
        threading.Thread(target=_exit_on_hang_up, args=[channel.fileno()], daemon=True).start()
        main(channel)
    finally:
        os._exit(0)
