"""Carries out the steps of a trace on the CPU."""

import contextlib
import itertools
import math
import resource
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from triton_mutate.grader import limits
from triton_mutate.grader.deadline import Deadline
from triton_mutate.grader.simulator.dtypes import bits, convert, is_float, widen
from triton_mutate.grader.simulator.frame import Conduct
from triton_mutate.grader.simulator.ir import Type
from triton_mutate.grader.simulator.kernel import Executable
from triton_mutate.grader.simulator.memory import ADDRESS_BITS, Allocation, strided, zeros
from triton_mutate.grader.simulator.ops.memory import descriptor
from triton_mutate.grader.simulator.races import Use
from triton_mutate.grader.simulator.values import Pointers, Value
from triton_mutate.grader.trace import (
    ITEM_SIZES,
    Argument,
    Call,
    Copy,
    Data,
    Descriptor,
    Fill,
    Launch,
    Sum,
    View,
    views,
)
from triton_mutate.grader.verdict import Failure, Reason, Undecided

_SAMPLED_ITERATIONS = 16


def array_of(allocation: Allocation, view: View) -> np.ndarray:
    return strided(allocation.typed(np.dtype(view.dtype)), view.offset, view.shape, view.strides)


def flags_of(allocation: Allocation, flags: np.ndarray, view: View) -> np.ndarray:
    return allocation.flags_of(flags, ITEM_SIZES[view.dtype], view.offset, view.shape, view.strides)


def extent_of(view: View) -> str:
    return f"has shape {view.shape} and strides {view.strides}" + (f" from offset {view.offset}" if view.offset else "")


def input_allocation(name: str, view: View, values: np.ndarray | None) -> Allocation:
    """An input, whose bounds are its own elements. With no `values` it holds zeros, and its bounds are its storage."""
    size = ITEM_SIZES[view.dtype]
    sparse = values is None or view.end > 64 * values.nbytes
    allocation = Allocation(
        f"`{name}`", zeros(view.end, np.uint8, sparse), size, read_only=True, extent=extent_of(view), view=view
    )
    if values is not None:
        array_of(allocation, view)[...] = values
        if values.size != allocation.units:
            allocation.inside = allocation.new_flags(bool)
            flags_of(allocation, allocation.inside, view)[...] = True
    return allocation


def bind(kernel: Executable, arguments: Sequence[Argument]) -> list[Value]:
    """A launch's arguments as the simulator's values. Buffer n is allocation n + 1, so that null points nowhere."""
    return [_value(kind, argument) for kind, argument in zip(kernel.module.entry.parameters, arguments, strict=True)]


def _value(kind: Type, argument: Argument) -> Value:
    def address(view: View) -> np.ndarray:
        return np.array([((view.buffer + 1) << ADDRESS_BITS) + view.offset * ITEM_SIZES[view.dtype]])

    match argument:
        case Descriptor(base, shape, strides, pads_with_nan):
            return descriptor(address(base), shape, strides, kind.dtype.itemsize, pads_with_nan)
        case View():
            return Pointers(address(argument))
        case None:
            return Pointers(np.zeros(1, np.int64))
    with np.errstate(all="ignore"):
        return np.array([argument]).astype(kind.dtype)


def fits_parameters(kernel: Executable, arguments: Sequence[Argument]) -> bool:
    def fits(kind: Type, argument: Argument) -> bool:
        if kind.descriptor:
            return isinstance(argument, Descriptor) and len(argument.shape) == len(argument.strides) == len(kind.shape)
        return (
            isinstance(argument, View | None) if kind.pointer else isinstance(argument, int | float) and not kind.shape
        )

    parameters = kernel.module.entry.parameters
    return len(parameters) == len(arguments) and all(map(fits, parameters, arguments))


def is_repeatable(kernel: Executable, arguments: Sequence[Argument]) -> bool:
    """Whether running a launch twice is the same as running it once, since it reads nothing that it writes."""
    uses: dict[int, Use] = {}
    for argument, use in zip(arguments, kernel.parameter_uses, strict=True):
        if isinstance(argument, View | Descriptor):
            buffer = (argument if isinstance(argument, View) else argument.base).buffer
            uses[buffer] = uses.get(buffer, Use.NONE) | use
    return not kernel.stray_uses and all(use in (Use.NONE, Use.READ, Use.WRITE) for use in uses.values())


class _Enough(Exception):
    pass


class Simulation:
    """Replays calls, and remembers which paths the kernels have taken."""

    def __init__(self, executable: Callable[[Launch], Executable], deadline: Deadline) -> None:
        self.paths: set[object] = set()
        self._executable = executable
        self._deadline = deadline
        self._ticks = 0
        self._started = 0.0
        self._memory_limit = _resident_bytes() + limits.SIMULATOR_MEMORY_BYTES

    def replay(self, call: Call, inputs: list[Allocation], earlier: Sequence[Allocation] = ()) -> list[Allocation]:
        """Run every step, and return the call's memory."""
        return self._run(call, _allocate(call, inputs, earlier), Conduct(self._tick))

    def survey(self, call: Call, inputs: list[Allocation]) -> list[Allocation]:
        """Run on past any fault that a GPU would hide, and count the stores to each element of the outputs."""
        memory = _allocate(call, inputs, ())
        for view in call.outputs:
            memory[view.buffer].stores = memory[view.buffer].new_flags(np.int32)
        return self._run(call, memory, Conduct(self._tick, checks=False))

    def _run(self, call: Call, memory: list[Allocation], conduct: Conduct) -> list[Allocation]:
        for step in call.steps:
            if isinstance(step, Launch):
                self._started = time.monotonic()
                self.paths |= self._launch(step, memory, conduct)
            else:
                self._tick(False)
                _host_step(step, memory)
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
                paths |= self._launch(launch, memory, Conduct(tick, only=corners))
        return paths

    def _launch(self, launch: Launch, memory: list[Allocation], conduct: Conduct) -> set[object]:
        kernel = self._executable(launch)
        return kernel.launch(launch.grid, bind(kernel, launch.arguments), dict(enumerate(memory, 1)), conduct)

    def _tick(self, in_while_loop: bool) -> None:
        self._deadline.check(
            "a kernel's `while` loop" if in_while_loop else "the simulation", self._started if in_while_loop else None
        )
        self._ticks += 1
        if self._ticks % 256 == 0 and _resident_bytes() > self._memory_limit:
            raise Undecided(f"simulating this takes more than {limits.SIMULATOR_MEMORY_BYTES >> 30} GiB of memory")


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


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
        memory.append(
            Allocation(name, data, units[number], extent=f"has {buffer.nbytes // ITEM_SIZES[buffer.dtype]} elements")
        )
        memory[-1].written = memory[-1].new_flags(bool)
    return memory


def _host_step(step: Fill | Data | Copy | Sum, memory: list[Allocation]) -> None:
    for view in views(step):
        allocation = memory[view.buffer]
        if view.numel > limits.SIMULATED_ELEMENTS:
            raise Undecided(f"the launcher fills or copies more than {limits.SIMULATED_ELEMENTS:,} elements at once")
        allocation.refine(min(allocation.unit, ITEM_SIZES[view.dtype]))
        if allocation.inside is not None and not flags_of(allocation, allocation.inside, view).all():
            raise Failure(
                Reason.OUT_OF_BOUNDS, f"the launcher uses a view that leaves the elements of {allocation.name}"
            )
    target, dtype = memory[step.target.buffer], np.dtype(step.target.dtype)
    written: Any = True
    with np.errstate(all="ignore"):
        if isinstance(step, Fill):
            values = np.array(step.value).astype(dtype)
        elif isinstance(step, Data):
            values = np.frombuffer(step.content, dtype).reshape(step.target.shape)
        else:
            source = memory[step.source.buffer]
            values = array_of(source, step.source)
            if source.written is not None:  # a copy of unwritten memory is unwritten too
                written = flags_of(source, source.written, step.source).all(-1, keepdims=True)
            if isinstance(step, Sum):
                if not np.all(written):
                    raise Failure(
                        Reason.UNINITIALIZED, f"the launcher sums unwritten elements of {source.name}", step.line
                    )
                axes = tuple(axis for axis, size in enumerate(step.target.shape) if size == 1)
                values, written = widen(values).sum(axes, keepdims=True), True
            values = convert(np.asarray(values), dtype)
    destination = array_of(target, step.target)
    if target.read_only and (bits(destination) != bits(values)).any():
        raise Failure(Reason.INPUT_MODIFIED, f"the launcher overwrites {target.name}, which is an input")
    destination[...] = values
    if target.written is None and not np.all(written):
        target.written = ~target.new_flags(bool)
    if target.written is not None:
        flags_of(target, target.written, step.target)[...] = written
        target.settle()
