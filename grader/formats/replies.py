"""Reads files of a model's replies."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from triton_mutate.base import limits
from triton_mutate.base.errors import UsageError
from triton_mutate.grader.formats.candidate import Candidate, of_exercise
from triton_mutate.grader.formats.completions import WRAPPERS, find_code
from triton_mutate.grader.formats.manifest import Entry, read_manifest
from triton_mutate.seeds import Op

_ID_KEYS = ("task_id", "custom_id")  # the second is that of OpenAI's and Anthropic's batches


class Exercises:
    """A folder of exercises, by any of the ids that exports give them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries = list(read_manifest(folder).values())
        if not self.entries:
            raise UsageError(
                f"{folder} holds no exercises; `mutate generate` makes some, and --exercises names their folder"
            )
        self._by_id = {name.lower(): entry for entry in self.entries for name in (entry.id, entry.sparkproof_id)}

    def __getitem__(self, task_id: str) -> Entry:
        if entry := self._by_id.get(task_id.strip().lower()):
            return entry
        raise UsageError(f"{self.folder} has no exercise {task_id[:100]!r}")

    def candidate(self, task_id: str, completion: Any, op: Op | None = None) -> Candidate:
        """The op and the task are the exercise's, whatever the reply says."""
        exercise = of_exercise(b"", self[task_id], self.folder, op)
        return exercise.answered(find_code(completion, exercise.op.spec.launcher))


def read_replies(
    path: Path, exercises: Exercises, op: Op | None = None
) -> Iterator[tuple[int, str | None, Candidate | str]]:
    """Each row's line number and task, with its candidate or what is wrong with it."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.ROW_CHARACTERS), ""), 1):
            task_id = None
            found: Candidate | str
            try:
                if len(line) == limits.ROW_CHARACTERS and not line.endswith("\n"):
                    while (rest := file.readline(limits.ROW_CHARACTERS)) and not rest.endswith("\n"):
                        pass
                    raise ValueError(f"it is longer than {limits.ROW_CHARACTERS:,} characters")
                if not line.strip():
                    continue
                row = json.loads(line.lstrip("\ufeff"))  # joined files may each have begun with a BOM
                task_id = _task_id(row)
                found = exercises.candidate(task_id, _completion(row), op)
            except json.JSONDecodeError as error:
                found = f"{path}, line {number}: it is not one JSON object ({error.msg}, at column {error.colno})"
            except (ValueError, RecursionError, UsageError) as error:
                found = f"{path}, line {number}: {error}"
            yield number, task_id, found


def _task_id(row: Any) -> str:
    task_id = next((row[key] for key in _ID_KEYS if key in row), None) if isinstance(row, dict) else None
    if not isinstance(task_id, str):
        raise ValueError("it must be an object with a `task_id` that is a string")
    return task_id.encode(errors="replace").decode()


def _completion(row: dict[str, Any]) -> Any:
    """A row may hold its prompt too, so no other key stands in for one that is null."""
    key = next((key for key in WRAPPERS if key in row), None)
    if key is None:
        raise ValueError("it has no `completion`")
    return {key: row[key], "error": row.get("error") if row[key] is None else None}
