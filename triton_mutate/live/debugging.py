"""Runs a script on the simulator, and opens the debugger on its launches."""

import runpy
import sys
import traceback
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from triton_mutate.base.errors import UsageError
from triton_mutate.capture import torch_api
from triton_mutate.capture.gaps import Gap
from triton_mutate.capture.trace import Kernel
from triton_mutate.capture.triton_api.errors import COMPILE_ERRORS
from triton_mutate.capture.triton_api.front_end import FrontEnd
from triton_mutate.capture.triton_api.marking import marking_statements
from triton_mutate.debugger.session import Debugger
from triton_mutate.ir.dtypes import widen
from triton_mutate.live.history import History, outputs_of, run_of, source_of
from triton_mutate.live.launch import LiveLaunch
from triton_mutate.live.script import is_users, run_script
from triton_mutate.live.session import Session, SessionSettings
from triton_mutate.live.simulation import LaunchFault
from triton_mutate.live.watching import Watcher
from triton_mutate.simulator.faults import KernelFault
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.kernel import Executable, load_executable

MOST_LAUNCHES, MOST_BYTES = 1024, 2**30
_RELATIVE = {"float16": 1e-3, "bfloat16": 1.6e-2, "float32": 1.3e-6, "float64": 1e-7}  # as `assert_close` has them
_ABSOLUTE = 1e-5


class _Recording(Watcher):
    """Copies the memory of each launch, since torch may change it afterwards."""

    def __init__(self, front_end: FrontEnd) -> None:
        super().__init__(front_end)
        self.history = History(MOST_LAUNCHES, MOST_BYTES)
        self.fault: KernelFault | None = None

    def begin(self, launch: LiveLaunch, before: LiveLaunch | None) -> LiveLaunch | None:
        fits = sum(data.size for data in launch.memory.values()) <= MOST_BYTES
        self.history.dropped += not fits
        return launch.with_copies(launch.memory) if fits else None

    def end(self, launch: LiveLaunch, before: LiveLaunch | None, options: RunOptions) -> None:
        super().end(launch, before, options)
        self.fault = None
        if before and self.history.launches:
            frames = (frame for frame in reversed(traceback.extract_stack()) if is_users(frame.filename))
            place = next(((frame.filename, frame.lineno or 0) for frame in frames), None)
            self.history.launches[-1] = replace(self.history.launches[-1], place=place)

    def at_fault(self, launch: LiveLaunch, before: LiveLaunch | None, options: RunOptions, fault: KernelFault) -> None:
        self.end(launch, before, options)
        self.fault = fault if before else None


class DebuggedScript:
    """The simulator takes this process over for good. The script is not sandboxed."""

    def __init__(self, script: Path, arguments: Sequence[str], settings: SessionSettings, breakpoints: bool) -> None:
        session = Session(settings)
        self._live = live = session.live
        self._recording = recording = live.watcher = _Recording(live.front_end)
        recording.breakpoints.is_on &= breakpoints
        errors: list[Exception] = []
        try:
            self.exit_code = run_script(session, script, arguments, errors.append)
        except SystemExit as end:
            self.exit_code = end.code if isinstance(end.code, int) else 1
        self._launches, dropped = list(recording.history.launches), recording.history.dropped
        if not self._launches:
            why = f"its launches hold more than {MOST_BYTES >> 30} GiB" if dropped else "it launched no kernel"
            raise UsageError(f"there is nothing to debug in {script}: {why}")
        self.debugger = debugger = recording.debugger(self._launches, recording.fault, script.name)
        debugger.about = {"exit_code": self.exit_code, "launches_left_out": dropped}
        for error in errors:
            _take_expected(error, debugger)

    def with_kernels_of(self, file: Path) -> Debugger:
        """Each launch again on the same memory, with the kernel of the same name in another file."""
        self._live.watcher = None
        sys.path.insert(0, str(file.resolve().parent))
        names: dict[str, Any] = {"__name__": file.stem, "__file__": str(file.resolve())}
        try:
            names = runpy.run_path(str(file.resolve()), run_name=file.stem)
        except (Exception, SystemExit, LaunchFault, Gap) as error:  # what it had defined by then will do
            frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
            if not (own := [frame for frame in frames if frame.f_code.co_filename == names["__file__"]]):
                raise UsageError(f"cannot load {file}: {type(error).__name__}: {error}") from None
            names = own[0].f_globals
        replaced = set()

        @cache
        def compile(kernel: Kernel) -> Executable:
            if (name := load_executable(kernel.ir).module.name) not in names:
                return self._recording.marked(kernel)
            replaced.add(name)
            try:
                with marking_statements():
                    return load_executable(self._live.front_end.lower_again(kernel, names[name]))
            except COMPILE_ERRORS as error:
                raise UsageError(f"`{name}` in {file} does not compile with the same arguments: {error}") from None

        run = run_of(self._launches, compile)
        if not replaced:
            launched = ", ".join(sorted({launch.name for launch in run.launches}))
            raise UsageError(f"{file} defines none of the kernels that were launched: {launched}")
        return Debugger(run, source_of, file.name, outputs_of(run))


def _take_expected(error: Exception, debugger: Debugger) -> None:
    """If `torch.testing.assert_close` failed on what a kernel wrote, its other tensor is what was expected."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    given = next((frame.f_locals for frame in frames if frame.f_code is torch.testing.assert_close.__code__), {})
    pair = [given.get(name) for name in ("actual", "expected")]
    if not all(isinstance(side, torch.Tensor) for side in pair):
        return
    with torch_api.no_modes():
        sides = [side.detach().double().numpy() for side in pair]  # type: ignore[union-attr]
    for tensor in debugger.outputs if sides[0].shape == sides[1].shape else ():
        if tensor.view.numel != sides[0].size:
            continue
        values = widen(np.atleast_1d(tensor.array(debugger.run.content(tensor)))).reshape(tensor.view.shape)
        for own, other in (sides, sides[::-1]):
            if np.array_equal(own.reshape(values.shape), values, equal_nan=True):
                relative = _RELATIVE.get(tensor.view.dtype, 0) if given["rtol"] is None else given["rtol"]
                absolute = _ABSOLUTE * bool(relative) if given["atol"] is None else given["atol"]
                tensor.expected = other.reshape(values.shape)
                tensor.wrong = ~np.isclose(values, tensor.expected, relative, absolute, equal_nan=given["equal_nan"])
                return
