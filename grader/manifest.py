"""`manifest.jsonl`: the answer key of a folder of exercises, one exercise to a line."""

import enum
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import msgspec

from triton_mutate.grader.journal import read_rows
from triton_mutate.grader.verdict import Reason, Task

FILE_NAME = "manifest.jsonl"
VERSION = 1


class Difficulty(enum.StrEnum):
    EASY = "easy"
    MEDIUM = "medium"
    HARD = "hard"


class Change(msgspec.Struct, frozen=True):
    """One fault that was put into the seed."""

    fault: str
    line: int  # in the exercise
    diff: str  # against the seed


class Evidence(msgspec.Struct, frozen=True):
    """How the untouched exercise fails."""

    reason: Reason
    message: str
    line: int | None = None  # in the exercise
    case: str | None = None
    config: str | None = None
    cases_passed: int = 0
    speed_ratio: float | None = None
    measured_on: str | None = None


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    id: str  # also the name of its folder
    op: str
    op_folder: str | None = None  # for an op that is not built in, relative to the manifest
    task: Task
    difficulty: Difficulty
    changes: tuple[Change, ...]
    evidence: Evidence
    target: str  # what it was proven for
    triton: str  # and with
    digest: str  # of its traces
    source: str  # the untouched `fix.py`
    solution: str

    @property
    def fault(self) -> str:
        return "+".join(change.fault for change in self.changes)

    @property
    def sparkproof_id(self) -> str:
        return f"mutate_{self.op}_{self.fault.replace('+', '_')}_{self.id.rpartition('-')[2]}"

    def locate_op(self, folder: Path) -> str:
        """What `load_op` takes, for an entry of the manifest in `folder`."""
        return str(folder.resolve() / self.op_folder) if self.op_folder else self.op


def read_manifest(folder: Path) -> dict[str, Entry]:
    """The entries by id. A folder with no manifest has none."""
    return {entry.id: entry for entry in read_rows(folder / FILE_NAME, Entry, VERSION)}


def find_entry(exercise: Path) -> Entry | None:
    """The entry of an exercise's folder, from the manifest beside it."""
    manifest = exercise.parent / FILE_NAME
    return _cached(exercise.parent, manifest.stat().st_mtime_ns).get(exercise.name) if manifest.is_file() else None


@lru_cache(maxsize=4)
def _cached(folder: Path, modified: int) -> dict[str, Entry]:
    return read_manifest(folder)


def write_manifest(folder: Path, entries: Iterable[Entry]) -> None:
    write_atomically(
        folder / FILE_NAME, msgspec.json.Encoder().encode_lines(sorted(entries, key=lambda entry: entry.id))
    )


def write_atomically(path: Path, content: bytes) -> None:
    """Leave the old file or the new one, whatever happens. Writers of one path must take turns."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
