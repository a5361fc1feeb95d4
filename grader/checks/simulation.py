"""Carries out the steps of a trace on the CPU."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from triton_mutate.base import limits
from triton_mutate.base.processes import own_memory
from triton_mutate.base.views import ITEM_SIZES, View
from triton_mutate.capture.hardware import hardware_of
from triton_mutate.capture.trace import Call, Launch
from triton_mutate.grader.checks.host_steps import run_host_step
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.fixed_launches import FixedCall
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.stops import as_stop
from triton_mutate.grader.verdict import Undecided
from triton_mutate.simulator.arguments import bind
from triton_mutate.simulator.coverage import Coverage
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.memory import Allocation, zeros
from triton_mutate.simulator.observer import Observer
from triton_mutate.simulator.views import input_allocation


class Simulation:
    """Replays calls, and remembers which way the kernels' branches have gone."""

    def __init__(self, recording: Recording, deadline: Deadline) -> None:
        self.executable = recording.executable
        self.coverage = Coverage()
        self.seed = 0  # of the choices that Triton leaves open
        self.most_resident = 2**31  # fewer programs at once than the GPU could hold
        self._target, self._deadline = recording.target, deadline
        self._ticks = 0
        self._started = 0.0
        self._memory_limit = own_memory()[1] + limits.SIMULATOR_MEMORY_BYTES

    def replay(self, call: Call, inputs: list[Allocation], earlier: Sequence[Allocation] = ()) -> list[Allocation]:
        """Run every step, and return the call's memory."""
        return self._run(call, allocate(call, inputs, earlier), RunOptions(observers=[self.coverage]))

    def survey(self, call: Call, inputs: list[Allocation], *observers: Observer) -> list[Allocation]:
        """Run on past any fault that a GPU would hide."""
        return self._run(call, allocate(call, inputs), RunOptions(checks=False, observers=observers))

    def launch(self, launch: Launch, memory: list[Allocation], options: RunOptions) -> None:
        kernel, hardware = self.executable(launch), hardware_of(launch.kernel.options, self._target)
        hardware = replace(hardware, resident_programs=min(hardware.resident_programs, self.most_resident))
        options = replace(options, tick=self._tick, hardware=hardware, seed=self.seed)
        self._started = time.monotonic()
        with as_stop():
            kernel.launch(launch.grid, bind(kernel, launch.arguments), dict(enumerate(memory, 1)), options)

    def _run(self, call: Call, memory: list[Allocation], options: RunOptions) -> list[Allocation]:
        for step in call.steps:
            if isinstance(step, Launch):
                self.launch(step, memory, options)
            else:
                self._tick(False)
                run_host_step(step, memory)
        return memory

    def _tick(self, in_while_loop: bool) -> None:
        self._deadline.check(
            "a kernel's `while` loop" if in_while_loop else "the simulation", self._started if in_while_loop else None
        )
        self._ticks += 1
        if self._ticks % 256 == 0 and own_memory()[1] > self._memory_limit:
            raise Undecided(f"simulating this takes more than {limits.SIMULATOR_MEMORY_BYTES >> 30} GiB of memory")


def blank_memory(call: Call, inputs: Iterable[tuple[str, View]]) -> list[Allocation]:
    """Zeros that take room only where they are touched, and that may be read and written anywhere."""
    memory = allocate(call, [input_allocation(name, view, None) for name, view in inputs], sparse=True)
    for allocation in memory:
        allocation.written, allocation.read_only = None, False
    return memory


def allocate(
    call: Call, inputs: list[Allocation], earlier: Sequence[Allocation] = (), sparse: bool = False
) -> list[Allocation]:
    memory = list(inputs)
    units = [math.gcd(buffer.nbytes, ITEM_SIZES[buffer.dtype]) for buffer in call.buffers]
    for view in call.outputs:
        units[view.buffer] = min(units[view.buffer], ITEM_SIZES[view.dtype])
    for number, buffer in enumerate(call.buffers[len(inputs) :], len(inputs)):
        if buffer.kept is not None and earlier:
            memory.append(earlier[buffer.kept])
            continue
        kind = "output" if any(view.buffer == number for view in call.outputs) else "tensor"
        name = f"the {kind}" + (f" allocated on line {buffer.line}" if buffer.line else "")
        data = zeros(buffer.nbytes, np.uint8, sparse or buffer.nbytes > limits.SIMULATED_ELEMENTS * 4)
        memory.append(Allocation(name, data, units[number], item_size=ITEM_SIZES[buffer.dtype]))
        memory[-1].written = memory[-1].new_flags(bool)
    if isinstance(call, FixedCall):
        for name, view in zip(call.names, call.outputs, strict=True):
            memory[view.buffer].name, memory[view.buffer].view = f"`{name}`", view
    return memory
