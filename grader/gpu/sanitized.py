"""Runs the cases on a GPU under compute-sanitizer, for kernels that use something which the simulator lacks."""

from collections.abc import Sequence

import numpy as np

from triton_mutate.capture.trace import Call
from triton_mutate.grader.gpu.device import Timer
from triton_mutate.grader.gpu.jobs import Faulted, SanitizerJob
from triton_mutate.grader.gpu.packing import binaries_of
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.verdict import Failure, Undecided
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.views import distinct_values


class SanitizedReplay:
    """Takes a `Simulation`'s place. It sees accesses that leave an allocation, but no race that does not fire."""

    def __init__(self, gpu: Timer, recording: Recording, deadline: Deadline) -> None:
        self._gpu, self._recording, self._deadline = gpu, recording, deadline

    def replay(self, call: Call, inputs: list[Allocation], earlier: Sequence[Allocation] = ()) -> list[Allocation]:
        own = list(enumerate(call.buffers))[len(inputs) :]
        kept = {number: earlier[buffer.kept] for number, buffer in own if buffer.kept is not None and earlier}
        given = tuple((tensor.view, distinct_values(tensor).tobytes()) for tensor in inputs if tensor.view)
        job = SanitizerJob(
            call,
            given,
            {number: allocation.data for number, allocation in kept.items()},
            binaries_of(self._recording, call.launches),
        )
        with self._deadline.paused():
            (reply,) = self._gpu.run(job, self._deadline.seconds)
        if isinstance(reply, Faulted):
            raise Failure(reply.reason, reply.message) if reply.reason else Undecided(reply.message)
        memory = list(inputs)
        for (number, _), content in zip(own, reply, strict=True):
            memory.append(kept.get(number) or Allocation("a tensor", np.empty_like(content), 1))
            memory[-1].data[...] = content
        return memory
