"""Carries out the steps of a trace on the CPU."""

import contextlib
import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from triton_mutate.base import limits
from triton_mutate.base.processes import own_memory
from triton_mutate.base.views import ITEM_SIZES
from triton_mutate.capture.hardware import hardware_of
from triton_mutate.capture.trace import Call, Launch, views
from triton_mutate.grader.checks.host_steps import run_host_step
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.stops import as_stop
from triton_mutate.grader.verdict import Undecided
from triton_mutate.ir.dtypes import is_float
from triton_mutate.simulator.arguments import bind
from triton_mutate.simulator.coverage import Coverage
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.memory import Allocation, zeros
from triton_mutate.simulator.observer import Observer

_SAMPLED_ITERATIONS = 16


class _Enough(Exception):
    pass


class Simulation:
    """Replays calls, and remembers which paths the kernels have taken."""

    def __init__(self, recording: Recording, deadline: Deadline) -> None:
        self._coverage = Coverage()
        self.paths = self._coverage.paths
        self._executable, self._target = recording.executable, recording.target
        self._deadline = deadline
        self._ticks = 0
        self._started = 0.0
        self._memory_limit = own_memory()[1] + limits.SIMULATOR_MEMORY_BYTES

    def replay(self, call: Call, inputs: list[Allocation], earlier: Sequence[Allocation] = ()) -> list[Allocation]:
        """Run every step, and return the call's memory."""
        return self._run(call, _allocate(call, inputs, earlier), RunOptions(self._tick, observers=[self._coverage]))

    def survey(self, call: Call, inputs: list[Allocation], *observers: Observer) -> list[Allocation]:
        """Run on past any fault that a GPU would hide."""
        return self._run(call, _allocate(call, inputs, ()), RunOptions(self._tick, checks=False, observers=observers))

    def _run(self, call: Call, memory: list[Allocation], options: RunOptions) -> list[Allocation]:
        for step in call.steps:
            if isinstance(step, Launch):
                self._started = time.monotonic()
                self._launch(step, memory, options)
            else:
                self._tick(False)
                run_host_step(step, memory)
        return memory

    def sample(self, call: Call, inputs: list[Allocation]) -> set[object]:
        """Check the bounds of the programs at the corners of each grid, in a call that is too large to run whole.

        Memory holds zeros where other programs would have written, so launches that could depend on that are left out.
        """
        memory = _allocate(call, inputs, ())
        for allocation in memory:
            allocation.written, allocation.read_only = None, False
        paths: set[object] = set()
        for launch in call.launches:
            indexed = any(view.buffer >= len(inputs) and not is_float(np.dtype(view.dtype)) for view in views(launch))
            if launch.trial or 0 in launch.grid or indexed or self._executable(launch).synchronizes:
                continue
            x, y, z = launch.grid
            corners = sorted({i + x * (j + y * k) for i in (0, x - 1) for j in (0, y - 1) for k in (0, z - 1)})
            iterations = itertools.count()

            def tick(_: bool, iterations: "itertools.count[int]" = iterations) -> None:
                if next(iterations) > _SAMPLED_ITERATIONS:
                    raise _Enough

            with contextlib.suppress(_Enough):
                coverage = Coverage()
                self._launch(launch, memory, RunOptions(tick, observers=[coverage], only=corners))
                paths |= coverage.paths
        return paths

    def _launch(self, launch: Launch, memory: list[Allocation], options: RunOptions) -> None:
        kernel = self._executable(launch)
        options = replace(options, hardware=hardware_of(launch.kernel.options, self._target))
        with as_stop():
            kernel.launch(launch.grid, bind(kernel, launch.arguments), dict(enumerate(memory, 1)), options)

    def _tick(self, in_while_loop: bool) -> None:
        self._deadline.check(
            "a kernel's `while` loop" if in_while_loop else "the simulation", self._started if in_while_loop else None
        )
        self._ticks += 1
        if self._ticks % 256 == 0 and own_memory()[1] > self._memory_limit:
            raise Undecided(f"simulating this takes more than {limits.SIMULATOR_MEMORY_BYTES >> 30} GiB of memory")


def _allocate(call: Call, inputs: list[Allocation], earlier: Sequence[Allocation]) -> list[Allocation]:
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
        data = zeros(buffer.nbytes, np.uint8, buffer.nbytes > limits.SIMULATED_ELEMENTS * 4)
        memory.append(Allocation(name, data, units[number], item_size=ITEM_SIZES[buffer.dtype]))
        memory[-1].written = memory[-1].new_flags(bool)
    return memory
