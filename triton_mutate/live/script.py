"""Runs a script on the simulator, as `python SCRIPT` would run it on a GPU."""

import os
import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from triton_mutate.base import package
from triton_mutate.base.text import printable
from triton_mutate.capture.cuda import Gap
from triton_mutate.live.simulation import LaunchFault

_OURS = tuple(f"{package.folder_of(name)}/" for name in ("cli", "live", "capture", "simulator", "ir", "base"))


def run_script(script: Path, arguments: Sequence[str]) -> int:
    """Return the exit code. Call `simulate` first."""
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(os.path.abspath(script), run_name="__main__")
    except (LaunchFault, Gap) as stop:
        frames = [frame for frame in traceback.extract_tb(stop.__traceback__) if _is_users(frame.filename)]
        launched = "".join(f"\nlaunched from {frame.filename}:{frame.lineno}" for frame in frames[-1:])
        word, code = ("UNVERIFIED", 3) if isinstance(stop, Gap) else ("FAIL", 1)
        print(printable(f"{word} {stop}{launched}"), file=sys.stderr)
        return code
    except Exception as error:
        shown = traceback.TracebackException.from_exception(error)
        shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith((*_OURS, "<frozen runpy"))]
        print("".join(shown.format()), end="", file=sys.stderr)
        return 1
    return 0


def _is_users(file: str) -> bool:
    return not file.startswith((*_OURS, "<")) and "/triton/runtime/" not in file
