"""Turns what stopped a launch into what the user is told."""

import linecache
import shlex
import tempfile
from pathlib import Path

from triton_mutate.base import debug_log
from triton_mutate.base.errors import LocatedError
from triton_mutate.capture.saved_launch import MEMORY_BYTES, CannotSave
from triton_mutate.capture.target import DEFAULT_TARGET
from triton_mutate.capture.triton_api.lowering import CompilerCache
from triton_mutate.live.account import ReportedFault
from triton_mutate.live.launch import LiveLaunch
from triton_mutate.simulator import messages
from triton_mutate.simulator.faults import KernelFault


def _code_at(stop: LocatedError) -> str:
    return linecache.getline(stop.file, stop.line).strip() if stop.file and stop.line else ""


def located(stop: LocatedError, message: str) -> str:
    """A message between its place and that line's text."""
    code = _code_at(stop)
    return (f"{stop.file}:{stop.line}: " if stop.line else "") + message + f"\n    {code}" * bool(code)


def report_fault(fault: KernelFault, kernel: str) -> ReportedFault:
    kind, message = fault.finding.kind.value, messages.describe(fault.finding)
    return ReportedFault(kind, kernel, fault.file, fault.line, _code_at(fault), message)


class Reproducers:
    """Saves the first launch that shows each fault."""

    def __init__(self, folder: Path | None, compiler: CompilerCache) -> None:
        """With no `folder`, a temporary one is made when it is first needed."""
        self._folder, self._compiler = folder, compiler
        self._saved: dict[str, Path] = {}

    def save(self, fault: ReportedFault, before: LiveLaunch | None) -> str:
        """Returns a sentence. `before` has the memory that the launch began with, unless that was too large."""
        is_known = fault.key in self._saved
        try:
            if not is_known:
                self._saved[fault.key] = self._write(before)
        except (CannotSave, OSError) as error:
            return f"There is no reproducer: {error}."
        except Exception as error:  # which must not hide the fault
            return f"There is no reproducer, since triton-mutate failed to write one: {debug_log.keep(error)}."
        fault.reproducer = str(self._saved[fault.key] / "replay.py")
        target = self._compiler.target
        options = f"--target {target.name} " * (target is not DEFAULT_TARGET)
        options += "--bounds storage " * bool(before and before.whole_storage)
        subject = "an earlier launch with this fault" if is_known else "it"
        return f"To reproduce {subject}: mutate run {options}{shlex.quote(fault.reproducer)}"

    def _write(self, launch: LiveLaunch | None) -> Path:
        if launch is None:
            raise CannotSave(f"its tensors hold more than {MEMORY_BYTES >> 20} MiB")
        saved = launch.saved(self._compiler)
        self._folder = self._folder or Path(tempfile.mkdtemp(prefix="triton-mutate-"))
        folder = self._folder / f"{saved.call.kernel[:100]}-{saved.digest[:10]}"
        try:
            saved.save(folder)
        except OSError:
            if not (folder / "replay.py").exists():  # or it is this very launch, perhaps with the user's edits
                raise
        return folder
