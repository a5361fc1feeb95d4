"""What a path given to `grade` stands for."""

import re
from pathlib import Path

from triton_mutate.base.errors import UsageError
from triton_mutate.base.outputs import begins_with

EXERCISE_FILE = "fix.py"
HINTS_FILE = "hints.json"  # in a handout, which has no manifest
ASSIGNMENTS_FILE = "assignments.json"  # in the key of a class
is_verdicts = begins_with(r'\{\s*"version":\s*\d+,\s*"key":')


def is_replies(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl"


def is_submission(path: Path, key: Path | None, is_one_students: bool) -> bool:
    """Whether `path` is work that a class handed in. One exercise, by its file or its folder, is graded by itself."""
    if not key or not (key / ASSIGNMENTS_FILE).is_file() or is_replies(path):
        return False
    if is_one_students or path.suffix.lower() in (".zip", ".ipynb"):
        return True
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    return folder != key.resolve() and not re.fullmatch(r".+-[0-9a-f]{8}", folder.name)


def verdicts_of(replies: Path) -> Path:
    return replies.with_suffix(".verdicts.jsonl")


def files_of(path: Path) -> list[Path]:
    """A folder stands for each `fix.py` in or below it. With none of those, it stands for its own Python files."""
    if not path.is_dir():
        return [path]
    if found := sorted(path.rglob("[fF][iI][xX].[pP][yY]")) or sorted(path.glob("*.[pP][yY]")):
        return found
    raise UsageError(f"{path} holds no {EXERCISE_FILE}, and no other Python file")
