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

from triton_mutate.grader.candidate import Candidate
from triton_mutate.grader.grading import Result
from triton_mutate.grader.journal import Journal
from triton_mutate.grader.pool import Graders
from triton_mutate.grader.verdict import Outcome, Verdict
from triton_mutate.seeds import Op

VERSION = 1


@dataclass(frozen=True)
class Item:
    label: dict[str, Any]  # what names it in the results: its file, or its task and row
    candidate: Candidate

    @property
    def name(self) -> str:
        return f"{self.label['task_id']} (row {self.label['row']})" if "row" in self.label else self.label["file"]


def grade_stream(
    pool: Graders, items: Iterable[Item], results: Path | None = None, in_order: bool = False
) -> Iterator[tuple[Item, Verdict]]:
    """Yield each item's verdict as it is reached.

    With `results`, verdicts are added to that file, and those that it already holds are yielded with no new grading.
    """
    journal = Journal(results, dict[str, Any], VERSION) if results else None
    known = {row.get("key"): msgspec.msgpack.encode(row) for row in journal or ()}
    finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    pending: dict[Future[Result], tuple[Item, str]] = {}

    def take() -> tuple[Item, Verdict]:
        future = next(iter(pending)) if in_order else finished.get()
        (item, key), verdict = pending.pop(future), future.result().verdict
        if journal and key not in known and verdict.verdict is not Outcome.ERROR:
            journal.append({"version": VERSION, "key": key, **item.label, **verdict.to_json()})
        return item, verdict

    for item in items:
        key = _key(pool, item)
        if key in known:
            future: Future[Result] = Future()
            future.set_result(Result(msgspec.convert(msgspec.msgpack.decode(known[key]), Verdict)))
        else:
            future = pool.submit(item.candidate)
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


def _key(pool: Graders, item: Item) -> str:
    """All that a verdict depends on."""
    candidate, settings = item.candidate, pool.settings
    context = (item.label, _op_digest(candidate.op), candidate.task, pool.has_gpu, settings.target, settings.timeout)
    return hashlib.sha256(ascii(context).encode() + candidate.source).hexdigest()[:24]


@cache
def _op_digest(op: Op) -> str:
    """Of the op, and of the grader that judges it."""
    grader = Path(__file__).parent
    files = [*sorted(op.folder.glob("*.py")), *sorted(grader.parent.glob("seeds/*.py")), *sorted(grader.rglob("*.py"))]
    return hashlib.sha256(
        metadata.version("triton").encode() + b"".join(file.read_bytes() for file in files)
    ).hexdigest()
