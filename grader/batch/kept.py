"""The file of a batch's verdicts: one current row for each reply or file, from which a run resumes."""

import hashlib
import os
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec

from triton_mutate.base import package
from triton_mutate.base.outputs import check_output
from triton_mutate.base.storage import Journal
from triton_mutate.grader.batch.pool import Graders
from triton_mutate.grader.card import own_cards
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.known_ops import op_digest
from triton_mutate.grader.formats.paths import is_verdicts
from triton_mutate.grader.verdict import Outcome, Reason, Verdict
from triton_mutate.seeds import Op

VERSION = 2
_JUDGING = ("base", "ir", "simulator", "capture", "search", "seeds", "grader")  # the packages that verdicts depend on
Row = dict[str, Any]
Place = tuple[Any, ...]  # what a row is about: its file, and the reply or the student's exercise there


class KeptVerdicts:
    """Rows are appended as they come, so the last one for each place is current. `tidy` drops the others."""

    def __init__(self, path: Path) -> None:
        check_output(path, "a file of verdicts", is_verdicts)
        self._folder = Path(os.path.realpath(path)).parent
        self._journal = Journal(path, Row, VERSION, self._migrate)
        self._verdicts: dict[str, bytes] = {}  # by key, packed to save memory
        self._keys: dict[Place, str | None] = {}  # of the last row for each place
        self._seen: set[Place] = set()
        for row in self._journal:
            self._keys[_place(row)] = row.get("key")
            if row.get("key"):
                self._verdicts[row["key"]] = msgspec.msgpack.encode(row)

    def find(self, key: str) -> Verdict | None:
        return msgspec.msgpack.decode(self._verdicts[key], type=Verdict) if key in self._verdicts else None

    def add(self, label: Row, key: str | None, verdict: Verdict) -> None:
        key = key if _is_lasting(verdict) else None
        row = {"version": VERSION, "key": key, **label, "file": self._relative(label["file"]), **verdict.to_json()}
        self._seen.add(_place(row))
        if not key or self._keys.get(_place(row)) != key:
            self._journal.append(row)
            self._keys[_place(row)] = key

    def tidy(self) -> None:
        """After a whole run: drop rows that later ones replace, and those of replies that are gone from their file."""
        files = {file for file, *_ in self._seen}
        self._journal.keep_last(_place, lambda row: _place(row) in self._seen or row["file"] not in files)

    def _relative(self, file: str) -> str:
        """However the file was named, and from wherever."""
        return os.fsencode(os.path.relpath(os.path.realpath(file), self._folder)).decode(errors="replace")

    def _migrate(self, row: Row) -> Row:
        """Version 1 named a file as the command did, from a working directory that it did not keep."""
        beside = self._folder / Path(row["file"]).name
        return row | {"key": None, "file": self._relative(str(beside) if row.get("row") else row["file"])}


def key_of(pool: Graders, candidate: Candidate) -> str:
    """A digest of all that a verdict depends on."""
    context = (judge_digest(pool, candidate.op), candidate.task, candidate.handed_out, candidate.note)
    return hashlib.sha256(ascii(context).encode() + candidate.source).hexdigest()[:24]


def judge_digest(pool: Graders, op: Op) -> str:
    """Of the op, and of the grader and the hardware that judge it."""
    settings = pool.settings
    context = (
        op.name,
        op_digest(op),
        _grader_digest(),
        pool.gpu_name,
        settings.target,
        settings.timeout,
        settings.trusted,
        settings.estimate,
        settings.card or own_cards(),
    )
    return hashlib.sha256(ascii(context).encode()).hexdigest()[:16]


@cache
def _grader_digest() -> tuple[str, ...]:
    return package.digest(*_JUDGING), metadata.version("triton"), metadata.version("torch")


def _is_lasting(verdict: Verdict) -> bool:
    """Whether a verdict may be used again. One that the clock or the machine may have caused is reached anew."""
    return verdict.correct or (verdict.verdict is Outcome.FAIL and verdict.reason is not Reason.TIMEOUT)


def _place(row: Row) -> Place:
    if row.get("exercise"):
        return "", row.get("folder", row.get("student")), row["exercise"]
    return row.get("file"), row.get("row")
