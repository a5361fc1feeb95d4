"""A run: launches and the host's steps between them, each with the memory that it began with.

No memory here ever changes. A launch runs on copies of what it may write, as often as tapes are asked of it.
"""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from triton_mutate.base import limits
from triton_mutate.base.errors import CannotSimulate
from triton_mutate.base.views import Argument, Descriptor, View
from triton_mutate.debugger.recorder import Recorder, Write
from triton_mutate.debugger.tape import Tape
from triton_mutate.debugger.tensors import Tensor
from triton_mutate.ir.memory_effects import Use
from triton_mutate.simulator.arguments import bind, is_repeatable
from triton_mutate.simulator.faults import KernelFault
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.kernel import Executable
from triton_mutate.simulator.memory import Allocation, zeros
from triton_mutate.simulator.observer import Observer

MOST_WRITTEN_BYTES = 2**28  # of a buffer that is written
_RECORDED_AT_ONCE = 32  # a grid of up to this many programs is recorded whole in its first run


@dataclass(frozen=True)
class Outcome:
    memory: Mapping[int, np.ndarray]
    log: Sequence[Write]
    stop: KernelFault | None  # what a GPU would not have survived


@dataclass(eq=False, repr=False)
class Launch:
    """It runs with no checks, and so on past any fault that a GPU would hide."""

    kernel: Executable
    grid: tuple[int, int, int]
    arguments: Sequence[Argument]
    tensors: Mapping[int, Tensor]  # by buffer
    before: Mapping[int, np.ndarray]  # each buffer's bytes
    options: RunOptions  # with `only`, the memory is too large to hold, and is all zeros
    place: tuple[str, int] | None = None  # of the line that launched it
    number: int = 0  # among the steps of its run
    _tapes: dict[int, Tape] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.kernel.module.name

    @property
    def programs(self) -> Sequence[int]:
        return range(math.prod(self.grid)) if self.options.only is None else self.options.only

    @property
    def after(self) -> Mapping[int, np.ndarray]:
        return self.outcome.memory

    @cached_property
    def written(self) -> list[int]:
        """The buffers that it may write."""
        uses = dict.fromkeys(self.before, self.kernel.stray_uses)
        for view, use in zip(map(view_behind, self.arguments), self.kernel.parameter_uses, strict=True):
            if view:
                uses[view.buffer] |= use
        return [buffer for buffer, use in uses.items() if use not in (Use.NONE, Use.READ)]

    @cached_property
    def outcome(self) -> Outcome:
        return self._record(self.programs if len(self.programs) <= _RECORDED_AT_ONCE else (), self.options)

    def program_at(self, ids: Sequence[int]) -> int:
        return sum(at * math.prod(self.grid[:axis]) for axis, at in enumerate(ids))

    def tapes(self, programs: Iterable[int]) -> list[Tape]:
        programs, outcome = list(programs), self.outcome
        if missing := sorted({program for program in programs if program not in self._tapes}):
            is_independent = is_repeatable(self.kernel, self.arguments) and not self.kernel.waits and not outcome.stop
            self._record(missing, replace(self.options, only=missing) if is_independent else self.options)
        return [self._tapes[program] for program in programs]

    def tape(self, program: int) -> Tape:
        return self.tapes([program])[0]

    def tape_if_recorded(self, program: int) -> Tape | None:
        return self._tapes.get(program)

    def watch(self, observer: Observer, options: RunOptions | None = None) -> Outcome:
        memory = {**self.before, **{buffer: self._copy_of(buffer) for buffer in self.written}}
        allocations = {
            buffer + 1: Allocation(self.tensors[buffer].name, data, math.gcd(data.size, 8))
            for buffer, data in memory.items()
        }
        end = time.process_time() + limits.TIMEOUT_SECONDS

        def tick(in_while_loop: bool) -> None:
            if time.process_time() > end:
                raise CannotSimulate(f"`{self.name}` does not finish within {limits.TIMEOUT_SECONDS:g} s")

        options = replace(options or self.options, checks=False, observers=[observer], tick=tick)
        try:
            self.kernel.launch(self.grid, bind(self.kernel, self.arguments), allocations, options)
        except KernelFault as fault:
            return Outcome(memory, (), fault)
        return Outcome(memory, (), None)

    def _record(self, programs: Iterable[int], options: RunOptions) -> Outcome:
        tapes = {program: Tape(self, program) for program in programs}
        outcome = self.watch(recorder := Recorder(tapes.values(), math.prod(self.grid)), options)
        if outcome.stop:
            recorder.stop(outcome.stop.line)
        self._tapes |= tapes
        return replace(outcome, log=recorder.log)

    def _copy_of(self, buffer: int) -> np.ndarray:
        if self.options.only is not None:
            return zeros(self.before[buffer].size, np.uint8, sparse=True)
        return writable_copy(self.before[buffer])


def writable_copy(content: np.ndarray) -> np.ndarray:
    if content.size > MOST_WRITTEN_BYTES:
        raise CannotSimulate(f"it writes to a tensor of more than {MOST_WRITTEN_BYTES >> 20} MiB")
    return content.copy()


@dataclass(eq=False, repr=False)
class HostStep:
    """A fill, a copy or a sum that a launcher made with torch. A sum is along the axes where `target` has size 1."""

    target: View
    source: View | None
    tensors: Mapping[int, Tensor]
    before: Mapping[int, np.ndarray]
    after: Mapping[int, np.ndarray]
    place: tuple[str, int] | None = None
    number: int = 0

    @property
    def written(self) -> list[int]:
        return [self.target.buffer]


class Run:
    def __init__(self) -> None:
        self.steps: list[Launch | HostStep] = []
        self._final: dict[Tensor, np.ndarray] = {}

    def keep(self, contents: Mapping[Tensor, np.ndarray]) -> None:
        """Say what buffers hold at the end, since no step need have used them."""
        self._final |= contents

    def add(self, step: Launch | HostStep) -> None:
        step.number = len(self.steps)
        self.steps.append(step)

    @property
    def launches(self) -> list[Launch]:
        return [step for step in self.steps if isinstance(step, Launch)]

    @property
    def tensors(self) -> list[Tensor]:
        return list(dict.fromkeys(tensor for step in self.steps for tensor in step.tensors.values()))

    def uses_of(self, tensor: Tensor, before: int | None = None) -> Iterator[tuple[Launch | HostStep, int]]:
        """The steps that have the tensor, latest first, each with the number of its buffer there."""
        for step in reversed(self.steps[:before]):
            yield from ((step, buffer) for buffer, other in step.tensors.items() if other.root is tensor.root)

    def content(self, tensor: Tensor) -> np.ndarray:
        """Its buffer's bytes at the end."""
        if (known := self._final.get(tensor.root)) is not None:
            return known
        return next(step.after[buffer] for step, buffer in self.uses_of(tensor))


def view_behind(argument: Argument) -> View | None:
    return argument.base if isinstance(argument, Descriptor) else argument if isinstance(argument, View) else None


def named_views(kernel: Executable, arguments: Sequence[Argument]) -> dict[int, dict[str, View]]:
    """For each buffer, the arguments that point into it."""
    found: dict[int, dict[str, View]] = {}
    for name, view in zip(kernel.module.entry.names, map(view_behind, arguments), strict=True):
        if view:
            found.setdefault(view.buffer, {})[name] = view
    return found
