"""The guard on files that an option names for output. Commands call it before they start their work."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from triton_mutate.base.errors import UsageError
from triton_mutate.base.storage import is_stream

Recognizer = Callable[[Path], object]  # says whether this product wrote a file as one kind of output
_HEAD_CHARACTERS = 2**16


def check_output(path: Path, kind: str, is_ours: Recognizer) -> None:
    """Refuse `path` unless it is new, empty, a stream or an earlier output of this kind, such as "an HTML report"."""
    if is_stream(path):
        return
    file = Path(os.path.realpath(path))
    if not file.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {file.parent}")
    if file.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")
    if not os.access(file.parent, os.W_OK) or (file.exists() and not os.access(file, os.W_OK)):
        raise UsageError(f"cannot write {path}: permission denied")
    if file.exists() and file.stat().st_size and not is_ours(path):
        raise UsageError(
            f"Kept your {path}: it is not {kind} as triton-mutate wrote it. Remove it, or choose another name"
        )


def begins_with(pattern: str) -> Recognizer:
    """Knows a file by a regular expression for its start, whatever its line endings. In it, `.` matches newlines."""

    def matches(path: Path) -> bool:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return bool(re.match(pattern, file.read(_HEAD_CHARACTERS).lstrip(), re.DOTALL))

    return matches


def check_distinct(*paths: Path | None) -> None:
    """Refuse two outputs in one file."""
    files = [os.path.realpath(path) for path in paths if path and not is_stream(path)]
    if twice := [file for file in files if files.count(file) > 1]:
        raise UsageError(f"two outputs would both go to {twice[0]}")
