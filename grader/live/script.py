"""Runs a script on the simulator, as `python SCRIPT` would run it on a GPU."""

import os
import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from triton_mutate.grader.live.simulation import KernelFault
from triton_mutate.grader.record.cuda import Gap
from triton_mutate.grader.terminal import printable
from triton_mutate.grader.verdict import Outcome

_OURS = str(Path(__file__).parents[1])


def run_script(script: Path, arguments: Sequence[str]) -> int:
    """Return the exit code. Call `simulate` first."""
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(os.path.abspath(script), run_name="__main__")
    except (KernelFault, Gap) as stop:
        frames = [each for each in traceback.extract_tb(stop.__traceback__) if _is_users(each.filename)]
        launched = "".join(f"\nlaunched from {each.filename}:{each.lineno}" for each in frames[-1:])
        kind = Outcome.UNVERIFIED if isinstance(stop, Gap) else Outcome.FAIL
        print(printable(f"{kind.upper()} {stop}{launched}"), file=sys.stderr)
        return kind.exit_code
    except Exception as error:
        shown = traceback.TracebackException.from_exception(error)
        shown.stack[:] = [each for each in shown.stack if not each.filename.startswith((_OURS, "<frozen runpy"))]
        print("".join(shown.format()), end="", file=sys.stderr)
        return 1
    return 0


def _is_users(file: str) -> bool:
    return not file.startswith((_OURS, "<")) and "/triton/runtime/" not in file
