"""The latest launches of a live run, kept so that the debugger can go back over them."""

import linecache
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from triton_mutate.base.views import View
from triton_mutate.capture.trace import Kernel
from triton_mutate.debugger.launches import Launch, Run
from triton_mutate.debugger.tensors import Tensor
from triton_mutate.live.launch import LiveLaunch
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.kernel import Executable


@dataclass(frozen=True, slots=True)
class Past:
    launch: LiveLaunch  # on the program's own memory, which it keeps alive
    before: LiveLaunch  # on memory as it was then
    options: RunOptions
    nbytes: int
    place: tuple[str, int] | None = None


class History:
    def __init__(self, most_launches: int, most_bytes: int) -> None:
        self.launches: deque[Past] = deque()
        self.dropped = 0
        self._most_launches, self._most_bytes, self._bytes = most_launches, most_bytes, 0

    def add(self, past: Past) -> None:
        self.launches.append(past)
        self._bytes += past.nbytes
        while len(self.launches) > self._most_launches or (self._bytes > self._most_bytes and self.launches):
            self._bytes -= self.launches.popleft().nbytes
            self.dropped += 1

    def clear(self) -> None:
        self.launches.clear()
        self._bytes = self.dropped = 0


def run_of(launches: Sequence[Past], compile: Callable[[Kernel], Executable]) -> Run:
    """Each tensor has the name of the parameter that takes it. One storage is one buffer, whatever its names."""
    run, first_seen = Run(), dict[int, Tensor]()
    for past in launches:
        launch, tensors = past.launch, {}
        for buffer, data in launch.memory.items():
            views = {name: view for _, name, view in launch.views() if view.buffer == buffer}
            tensor = Tensor.covering(views or {"a tensor": View(buffer, "uint8", 0, (data.size,), (1,))}, data.size)
            if (first := first_seen.setdefault(data.ctypes.data, tensor)) is not tensor:
                is_same = (first.name, first.view.dtype) == (tensor.name, tensor.view.dtype) and _layout(
                    first
                ) == _layout(tensor)
                tensor = first if is_same else replace(tensor, base=first)
            tensors[buffer] = tensor
        options = replace(past.options, relocations=launch.relocations)
        run.add(
            Launch(
                compile(launch.kernel), launch.grid, launch.arguments, tensors, past.before.memory, options, past.place
            )
        )
    return run


def _layout(tensor: Tensor) -> tuple[object, ...]:
    return tensor.view.offset, tensor.view.shape, tensor.view.strides


def outputs_of(run: Run) -> list[Tensor]:
    """What the launches may write, the latest first."""
    written = (launch.tensors[buffer] for launch in reversed(run.launches) for buffer in launch.written)
    return list(dict.fromkeys(written))


def contents_now(launches: Sequence[Past], run: Run) -> dict[Tensor, np.ndarray]:
    pairs = zip(launches, run.launches, strict=True)
    return {launch.tensors[buffer]: past.launch.memory[buffer] for past, launch in pairs for buffer in launch.written}


def source_of(file: str) -> list[str]:
    return [line.rstrip("\n") for line in linecache.getlines(file)]
