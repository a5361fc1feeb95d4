"""Turns the paths that `grade` is given into things to grade."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from triton_mutate.grader.batch import Item
from triton_mutate.grader.candidate import EXERCISE_FILE, read_candidate
from triton_mutate.grader.verdict import UsageError

Complain = Callable[[dict[str, object], object], None]  # takes an item's label, and why it cannot be graded


def read_items(paths: Sequence[Path], op: str | None, exercises: Path, complain: Complain) -> Iterator[Item]:
    for path in paths:
        if _is_replies(path):
            from triton_mutate.grader.replies import Exercises, read_replies

            for row, task_id, found in read_replies(path, Exercises(exercises)):
                label: dict[str, object] = {"file": str(path), "row": row, "task_id": task_id}
                if isinstance(found, str):
                    complain(label, found)
                else:
                    yield Item(label, found)
            continue
        for file in _files(path):
            try:
                yield Item({"file": str(file)}, read_candidate(file, op))
            except UsageError as error:
                complain({"file": str(file)}, error)


def count_items(paths: Sequence[Path]) -> int:
    def rows(path: Path) -> int:
        with path.open("rb") as file:
            return sum(not line.isspace() for line in file)

    return sum(rows(path) if _is_replies(path) else len(_files(path)) for path in paths)


def _is_replies(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl"


def _files(path: Path) -> list[Path]:
    """A folder stands for each `fix.py` below it. With none of those, it stands for its own Python files."""
    if not path.is_dir():
        return [path]
    if found := [*path.glob(EXERCISE_FILE)] or sorted(path.rglob(EXERCISE_FILE)) or sorted(path.glob("*.[pP][yY]")):
        return found
    raise UsageError(f"{path} holds no {EXERCISE_FILE}, and no other Python file")
