"""What a path given to `grade` stands for."""

from pathlib import Path

from triton_mutate.base.errors import UsageError

EXERCISE_FILE = "fix.py"


def is_replies(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl"


def files_of(path: Path) -> list[Path]:
    """A folder stands for each `fix.py` in or below it. With none of those, it stands for its own Python files."""
    if not path.is_dir():
        return [path]
    if found := sorted(path.rglob("[fF][iI][xX].[pP][yY]")) or sorted(path.glob("*.[pP][yY]")):
        return found
    raise UsageError(f"{path} holds no {EXERCISE_FILE}, and no other Python file")
