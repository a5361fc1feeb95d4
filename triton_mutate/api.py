"""Grading from Python. Every function here is safe to call from several threads, and keeps its workers warm."""

import os
import threading
from collections.abc import Iterable
from pathlib import Path

from triton_mutate.base.errors import InternalError, UsageError
from triton_mutate.capture.target import TARGETS
from triton_mutate.grader.batch.inputs import Inputs
from triton_mutate.grader.batch.pool import Pool
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.completions import find_code
from triton_mutate.grader.formats.known_ops import find_op
from triton_mutate.grader.formats.replies import Exercises
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Outcome, Reason, Speed, Task, Verdict

__all__ = [
    "TARGETS",
    "Candidate",
    "Device",
    "Exercises",
    "InternalError",
    "Outcome",
    "Reason",
    "Settings",
    "Speed",
    "Task",
    "UsageError",
    "Verdict",
    "candidate",
    "find_code",
    "grade",
    "grade_all",
    "grade_file",
]

_pools: dict[tuple[int, Settings, int | None], Pool] = {}  # by process too, since a fork cannot use its parent's
_lock = threading.Lock()


def candidate(source: str | bytes, op: str, task: str = "debug") -> Candidate:
    """`op` is a built-in op's name, or the folder of your own."""
    return Candidate(source.encode() if isinstance(source, str) else source, find_op(op), Task(task))


def grade(source: str | bytes, op: str, task: str = "debug", settings: Settings | None = None) -> Verdict:
    return grade_all([candidate(source, op, task)], settings)[0]


def grade_file(path: str | os.PathLike[str], op: str | None = None, settings: Settings | None = None) -> Verdict:
    """Finds the op and the task as the `grade` command does."""
    (item,) = Inputs([Path(path)], op)
    if not item.candidate:
        raise UsageError(item.problem)
    return grade_all([item.candidate], settings)[0]


def grade_all(
    candidates: Iterable[Candidate], settings: Settings | None = None, jobs: int | None = None
) -> list[Verdict]:
    """Verdicts in order, reached by `jobs` workers: by default one for each core."""
    key = os.getpid(), settings or Settings(), jobs
    with _lock:
        if key not in _pools:
            _pools[key] = Pool(key[1], jobs)
    return [result.verdict for result in _pools[key].grade_all(candidates, timed=True)]
