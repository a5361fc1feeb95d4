"""`manifest.jsonl`: the answer key of a folder of exercises, one exercise to a line."""

import enum
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import msgspec

from triton_mutate.base.storage import read_rows, write_atomically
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
    solution: str  # empty for a port
    layouts: str = ""  # for a port: the seed's, from its TTGIR

    @property
    def fault(self) -> str:
        return "+".join(change.fault for change in self.changes) or self.task.value

    @property
    def sparkproof_id(self) -> str:
        return f"mutate_{self.op}_{self.fault.replace('+', '_')}_{self.id.rpartition('-')[2]}"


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
