"""Runs a script on the simulator, as `python SCRIPT` would run it on a GPU."""

import bdb
import contextlib
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from triton_mutate.base import package
from triton_mutate.base.text import printable
from triton_mutate.capture.gaps import Gap, evident_gap
from triton_mutate.live.session import Session
from triton_mutate.live.simulation import LaunchFault, Live

_OURS = tuple(
    f"{package.folder_of(name)}/" for name in ("cli", "live", "debugger", "capture", "simulator", "ir", "base")
)
_FAULT, _UNVERIFIED = 1, 3
Failed = Callable[[Exception], None]


def run_script(session: Session, script: Path, arguments: Sequence[str], failed: Failed = lambda error: None) -> int:
    """Return the exit code, after the closing account on standard error. `failed` gets the script's own exception."""
    live, progress = session.live, session.show_progress()
    try:
        code = _run(live, script, arguments, failed)
    finally:
        progress.stop()
        live.take_stops()  # which adds the children's work to the account
        for line in session.close(live.account):
            _say(line)
    is_partial = live.account.gaps or not live.account.launches
    return code or (_UNVERIFIED if session.settings.strict and is_partial else 0)


def _say(text: str) -> None:
    """After what the script has printed, even if that is in a buffer."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()
    print(printable(text), file=sys.stderr)


def _run(live: Live, script: Path, arguments: Sequence[str], failed: Failed) -> int:
    sys.argv, script = [str(script), *arguments], Path(os.path.abspath(script))  # it may change its folder
    sys.path.insert(0, str(script.resolve().parent))
    try:
        try:
            runpy.run_path(str(script), run_name="__main__")
        except SystemExit as end:
            if end.code:
                raise
        except Exception as error:
            if gap := evident_gap(error):
                raise gap.with_traceback(error.__traceback__) from None
            raise
        live.raise_hidden_stop(script)
    except (LaunchFault, Gap) as stop:
        frames = [frame for frame in traceback.extract_tb(stop.__traceback__) if is_users(frame.filename)]
        launched = "".join(f"\nlaunched from {frame.filename}:{frame.lineno}" for frame in frames[-1:])
        if isinstance(stop, Gap):
            live.account.note_gap(str(stop).partition("\n")[0])
        word, code = ("UNVERIFIED", _UNVERIFIED) if isinstance(stop, Gap) else ("FAIL", _FAULT)
        _say(f"{word} {stop}{launched}")
        return code
    except bdb.BdbQuit:
        return 1
    except Exception as error:
        failed(error)
        shown = traceback.TracebackException.from_exception(error)
        shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith((*_OURS, "<frozen runpy"))]
        print("".join(shown.format()), end="", file=sys.stderr)
        _say_origin(live)
        return 1
    except SystemExit:
        _say_origin(live)
        raise
    return 0


def _say_origin(live: Live) -> None:
    if note := live.watcher and live.watcher.nan_note():
        _say(note)


def is_users(file: str) -> bool:
    return not file.startswith((*_OURS, "<")) and not any(part in file for part in ("/triton/runtime/", "/torch/"))
