"""`manifest.jsonl`: the answer key of a folder of exercises, one exercise to a line."""

import enum
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec

from triton_mutate.base.storage import read_rows, write_atomically
from triton_mutate.grader.verdict import Reason, Task
from triton_mutate.seeds.variants.variation import Variation

FILE_NAME = "manifest.jsonl"
VERSION = 3


class Difficulty(enum.StrEnum):
    EASY = "easy"
    MEDIUM = "medium"
    HARD = "hard"


class Sheet(msgspec.Struct, frozen=True):
    """What a learner is told about a fault. An exercise keeps its own copy, which outlives the fault's pass."""

    summary: str
    symptom: str
    cause: str
    fix: str
    exposed_by: str
    predicts: tuple[Reason, ...]
    hints: tuple[str, str, str]  # from vague to exact; `{line}` is the line of the change
    seen_in: str | None = None


class Change(msgspec.Struct, frozen=True):
    """One fault that was put into the seed."""

    fault: str
    line: int  # in the exercise
    diff: str  # against the seed
    sheet: Sheet

    @property
    def hints(self) -> list[str]:
        return [hint.replace("{line}", str(self.line)) for hint in self.sheet.hints]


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
    op_digest: str | None  # of the op that it was proven against; version 1 did not keep that
    task: Task
    difficulty: Difficulty
    changes: tuple[Change, ...]
    evidence: Evidence
    target: str  # what it was proven for
    triton: str  # and with
    digest: str  # of its traces on that op's cases, to tell apart the mutants of one run
    source: str  # the untouched `fix.py`
    solution: str  # the seed as it was then, or empty for a port; `solution_of` gives one that passes today
    layouts: str = ""  # for a port: the seed's, from its TTGIR
    variation: Variation | None = None  # of the op's contract; `solution` is then this variant's own seed

    @property
    def seed(self) -> str:
        """What the exercise was made from, without its header."""
        return (self.source if self.task is Task.PORT else self.solution).partition("\n")[2]

    @property
    def fault(self) -> str:
        return "+".join(change.fault for change in self.changes) or self.task.value

    @property
    def sparkproof_id(self) -> str:
        return f"mutate_{self.op}_{self.fault.replace('+', '_')}_{self.id.rpartition('-')[2]}"


def read_manifest(folder: Path) -> dict[str, Entry]:
    """The entries by id. A folder with no manifest has none."""
    return {entry.id: entry for entry in read_rows(folder / FILE_NAME, Entry, VERSION, _migrate)}


def _migrate(row: dict[str, Any]) -> dict[str, Any]:
    """Version 1 only named its faults. `sheets_v1.json` has their sheets as they were then, and never changes."""
    if row["version"] > 1:
        return row
    changes = [change | {"sheet": _first_sheets().get(change["fault"], _PLAIN_SHEET)} for change in row["changes"]]
    return row | {"op_digest": None, "changes": changes}


@cache
def _first_sheets() -> dict[str, Any]:
    return msgspec.json.decode(Path(__file__).with_name("sheets_v1.json").read_bytes())


_PLAIN_SHEET = {  # for a fault that someone added to their own copy of version 1
    **dict.fromkeys(("summary", "symptom", "cause", "fix", "exposed_by"), ""),
    "predicts": [],
    "hints": ["Start from the symptom in the README.", "Compare the code with the contract.", "Look at line {line}."],
}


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
