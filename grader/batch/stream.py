"""Grades a stream of candidates in flat memory, and goes on where an interrupted run stopped."""

import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from triton_mutate.grader.batch.kept import KeptVerdicts, key_of
from triton_mutate.grader.batch.pool import Graders
from triton_mutate.grader.formats.assignments import Student
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.reports import Mark
from triton_mutate.grader.grade import Result
from triton_mutate.grader.verdict import Outcome, Verdict


@dataclass(frozen=True)
class Label:
    """What names a candidate in the results."""

    file: str
    row: int | None = None  # in a file of replies, with the task that it names
    task_id: str | None = None
    student: Student | None = None  # in a class, with the exercise that they were given
    exercise: str = ""

    def __str__(self) -> str:
        return f"{self.task_id} (row {self.row})" if self.row else self.file

    def to_json(self) -> dict[str, Any]:
        reply = {"row": self.row, "task_id": self.task_id} if self.row else {}
        if not (student := self.student):
            return {"file": self.file, **reply}
        who = {"student": student.name or str(student), "student_id": student.id, "email": student.email}
        return {"file": self.file, **who, "folder": student.folder, "exercise": self.exercise}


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
    pool: Graders,
    items: Iterable[Item],
    kept_in: Callable[[Label], KeptVerdicts | None] = lambda label: None,
    in_order: bool = False,
) -> Iterator[tuple[Item, Result]]:
    """Yield each item's verdict as it is reached.

    `kept_in` gives the file that an item's verdict is added to. One that is there already is not reached again.
    """
    finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    pending: dict[Future[Result], tuple[Item, str | None]] = {}

    def take() -> tuple[Item, Result]:
        future = next(iter(pending)) if in_order else finished.get()
        item, key = pending.pop(future)
        if kept := kept_in(item.label):
            kept.add(item.label.to_json(), key, future.result().verdict)
        return item, future.result()

    for item in items:
        kept = kept_in(item.label)
        key = key_of(pool, item.candidate) if kept and item.candidate else None
        known = kept.find(key) if kept and key else None
        if item.candidate and not known:
            future = pool.submit(item.candidate)
        else:
            future = Future()
            future.set_result(Result(known or item.ungraded))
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
