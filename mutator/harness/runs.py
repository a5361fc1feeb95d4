"""How one run of a test or a call ended, and what it launched."""

import enum
import hashlib
import math
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import torch

from triton_mutate.base.errors import CannotSimulate
from triton_mutate.capture import torch_api
from triton_mutate.capture.cuda import Gap
from triton_mutate.capture.triton_api.errors import COMPILE_ERRORS, innermost
from triton_mutate.capture.triton_api.launches import watch_launches
from triton_mutate.capture.triton_api.marking import set_marking
from triton_mutate.ir.marks import Marking
from triton_mutate.ir.text import source_lines
from triton_mutate.live.launch import LiveLaunch
from triton_mutate.live.simulation import LaunchFault, Live
from triton_mutate.simulator.faults import FaultKind
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.kernel import load_executable

Line = tuple[str, int]  # a real path, and a line's number
CarryOut = Callable[[LiveLaunch, RunOptions], None]
real_path = cache(os.path.realpath)


class Ending(enum.Enum):
    PASSED = enum.auto()
    SKIPPED = enum.auto()
    FAILED = enum.auto()
    CHECKED = enum.auto()  # stopped by one of the simulator's checks
    ENDLESS = enum.auto()
    UNCOMPILED = enum.auto()
    UNSUPPORTED = enum.auto()
    DIED = enum.auto()  # with its process


@dataclass
class Run:
    test: str
    ending: Ending = Ending.PASSED
    seconds: float = 0.0
    summary: str = ""
    log: str = ""
    lines: set[Line] = field(default_factory=set)  # of the kernels that it launched, and of their callers
    launches: list[bytes] = field(default_factory=list)  # a digest of each
    work: int = 0  # elements handed to kernels. Unlike `seconds`, it is the same in every run
    shares: bool = False  # a later test may see what it computed
    detail: Any = None  # what a call that is no test has to add

    @property
    def has_failed(self) -> bool:
        return self.ending not in (Ending.PASSED, Ending.SKIPPED)

    def end_with(self, error: BaseException) -> None:
        self.summary = f"{type(error).__name__}: {error}".strip()[:1000].encode(errors="replace").decode()
        if isinstance(error, LaunchFault):
            self.ending = Ending.ENDLESS if error.finding.kind is FaultKind.TIMEOUT else Ending.CHECKED
        elif isinstance(error, Gap):
            self.ending = Ending.UNSUPPORTED
        else:
            self.ending = Ending.FAILED if innermost(error, COMPILE_ERRORS) is None else Ending.UNCOMPILED


class LaunchLog:
    """Notes each launch of this process in `run`. On the simulator, `carry_out` then does it."""

    def __init__(self, live: Live | None) -> None:
        self.live = live
        self.run = self.at_import = Run("")
        self.carry_out: CarryOut = LiveLaunch.run
        if live:
            live.carry_out = self._simulate
            set_marking(Marking.REQUESTED)  # a `breakpoint()` or a bare `print` compiles, and nothing watches it
        else:
            watch_launches(self._note_on_gpu)

    def _simulate(self, launch: LiveLaunch, options: RunOptions) -> None:
        __tracebackhide__ = True
        self._note(launch.kernel.ir, launch.grid, launch.arguments)
        self.run.work += sum(math.prod(view.shape) for _, _, view in launch.views())
        self.carry_out(launch, options)

    def _note_on_gpu(self, ir: str, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        storages: dict[int, int] = {}

        def outline(value: Any) -> Any:
            if isinstance(value, tuple | list):
                return [outline(item) for item in value]
            if isinstance(value, torch.Tensor):
                self.run.work += value.numel()
                storage = storages.setdefault(torch_api.storage_key(value.untyped_storage()), len(storages))
                return storage, value.dtype, value.shape, value.stride(), value.storage_offset()
            if isinstance(value, int | float | str):
                return value
            return outline([getattr(value, "base", 0), getattr(value, "shape", 0)])

        self._note(ir, grid, outline(arguments))

    def _note(self, ir: str, grid: Sequence[int], arguments: object) -> None:
        self.run.lines |= lines_of(ir)
        frame: Any = sys._getframe()
        while frame := frame.f_back:
            self.run.lines.add((real_path(frame.f_code.co_filename), frame.f_lineno))
        self.run.launches.append(hashlib.sha256(repr((_fingerprint(ir), tuple(grid), arguments)).encode()).digest())


@lru_cache(maxsize=1024)
def lines_of(ir: str) -> frozenset[Line]:
    return frozenset((real_path(file), line) for file, line in source_lines(ir))


@lru_cache(maxsize=1024)
def _fingerprint(ir: str) -> str:
    try:
        return load_executable(ir).module.fingerprint
    except (ValueError, CannotSimulate):  # on a GPU, a kernel may be in a dialect that the simulator cannot read
        return ir
