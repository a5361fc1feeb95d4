"""Grades a stream of candidates in flat memory, and goes on where an interrupted run stopped."""

import hashlib
import queue
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec

from triton_mutate.base import package
from triton_mutate.base.storage import Journal
from triton_mutate.grader.batch.pool import Graders
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.reports import Mark
from triton_mutate.grader.grade import Result
from triton_mutate.grader.verdict import Outcome, Verdict
from triton_mutate.seeds import Op

VERSION = 1
_JUDGING = ("base", "ir", "simulator", "capture", "search", "grader")  # the packages that a verdict depends on


@dataclass(frozen=True)
class Label:
    """What names a candidate in the results."""

    file: str
    row: int | None = None  # in a file of replies, with the task that it names
    task_id: str | None = None
    student: str = ""  # in a class, with the exercise that they were given
    exercise: str = ""

    def __str__(self) -> str:
        return f"{self.task_id} (row {self.row})" if self.row else self.file

    def to_json(self) -> dict[str, Any]:
        reply = {"row": self.row, "task_id": self.task_id} if self.row else {}
        submission = {"student": self.student, "exercise": self.exercise} if self.student else {}
        return {"file": self.file, **reply, **submission}


@dataclass(frozen=True)
class Item:
    label: Label
    candidate: Candidate | None = None
    problem: str | None = None  # why it cannot be graded
    settled: Verdict | None = None  # or the verdict that needs no grading

    @property
    def ungraded(self) -> Verdict:
        return self.settled or Verdict("", None, Outcome.ERROR, self.problem or "")

    def mark(self, verdict: Verdict) -> Mark:
        return Mark(self.label.student, self.label.exercise or str(self.label), verdict)


def grade_stream(
    pool: Graders, items: Iterable[Item], results: Path | None = None, in_order: bool = False
) -> Iterator[tuple[Item, Result]]:
    """Yield each item's verdict as it is reached.

    With `results`, verdicts are added to that file, and those that it already holds are yielded with no new grading.
    """
    journal = Journal(results, dict[str, Any], VERSION) if results else None
    known = {row.get("key"): msgspec.msgpack.encode(row) for row in journal or ()}
    finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    pending: dict[Future[Result], tuple[Item, str]] = {}

    def take() -> tuple[Item, Result]:
        future = next(iter(pending)) if in_order else finished.get()
        (item, key), verdict = pending.pop(future), future.result().verdict
        if journal and key and key not in known and verdict.verdict is not Outcome.ERROR:
            journal.append({"version": VERSION, "key": key, **item.label.to_json(), **verdict.to_json()})
        return item, future.result()

    for item in items:
        key = _key(pool, item.label, item.candidate) if journal and item.candidate else ""
        if item.candidate and key not in known:
            future = pool.submit(item.candidate)
        else:
            future = Future()
            future.set_result(
                Result(msgspec.convert(msgspec.msgpack.decode(known[key]), Verdict) if key else item.ungraded)
            )
        pending[future] = item, key
        if not in_order:
            future.add_done_callback(finished.put)
        while pending and (
            len(pending) > pool.width * (64 if in_order else 2)
            or (next(iter(pending)).done() if in_order else not finished.empty())
        ):
            yield take()
    while pending:
        yield take()


def _key(pool: Graders, label: Label, candidate: Candidate) -> str:
    """All that a verdict depends on."""
    settings = pool.settings
    context = (
        label,
        _op_digest(candidate.op),
        candidate.task,
        candidate.handed_out,
        candidate.note,
        pool.has_gpu,
        settings.target,
        settings.timeout,
    )
    return hashlib.sha256(ascii(context).encode() + candidate.source).hexdigest()[:24]


@cache
def _op_digest(op: Op) -> str:
    """Of the op, and of the grader that judges it."""
    engine = (file for name in _JUDGING for file in sorted(package.folder_of(name).rglob("*.py")))
    files = [*sorted(op.folder.glob("*.py")), *sorted(package.folder_of("seeds").glob("*.py")), *engine]
    return hashlib.sha256(
        metadata.version("triton").encode() + b"".join(file.read_bytes() for file in files)
    ).hexdigest()
