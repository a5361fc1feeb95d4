"""Grading and debugging from Python. Each function is safe to call from several threads, and keeps its workers warm."""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from triton_mutate.base.errors import InternalError, UsageError
from triton_mutate.capture.target import TARGETS
from triton_mutate.debugger.comparing import Parting
from triton_mutate.debugger.session import Debugger
from triton_mutate.grader.batch.inputs import one_candidate
from triton_mutate.grader.batch.pool import Pool
from triton_mutate.grader.card import read_card
from triton_mutate.grader.debug import debug_candidate
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.completions import find_code
from triton_mutate.grader.formats.known_ops import find_op
from triton_mutate.grader.formats.replies import Exercises
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Estimate, Hazard, Outcome, Reason, Speed, Task, Verdict

__all__ = [
    "TARGETS",
    "Candidate",
    "Debugger",
    "Device",
    "Estimate",
    "Exercises",
    "Hazard",
    "InternalError",
    "Outcome",
    "Parting",
    "Reason",
    "Settings",
    "Speed",
    "Task",
    "UsageError",
    "Verdict",
    "candidate",
    "debug",
    "debug_file",
    "debug_script",
    "find_code",
    "first_parting",
    "grade",
    "grade_all",
    "grade_file",
    "read_card",
]

_pools: dict[tuple[int, Settings, int | None], Pool] = {}  # by process too, since a fork cannot use its parent's
_graders: dict[tuple[int, Settings], Grader] = {}  # for the debugger, whose recordings live in this process
_lock, _debug_lock = threading.Lock(), threading.Lock()


def candidate(source: str | bytes, op: str, task: str = "debug") -> Candidate:
    """`op` is a built-in op's name, or the folder of your own."""
    return Candidate(source.encode() if isinstance(source, str) else source, find_op(op), Task(task))


def grade(source: str | bytes, op: str, task: str = "debug", settings: Settings | None = None) -> Verdict:
    return grade_all([candidate(source, op, task)], settings)[0]


def grade_file(path: str | os.PathLike[str], op: str | None = None, settings: Settings | None = None) -> Verdict:
    """Finds the op and the task as the `grade` command does."""
    return grade_all([one_candidate(Path(path), op)], settings)[0]


def grade_all(
    candidates: Iterable[Candidate], settings: Settings | None = None, jobs: int | None = None
) -> list[Verdict]:
    """Verdicts in order, reached by `jobs` workers: by default one for each core."""
    key = os.getpid(), settings or Settings(), jobs
    with _lock:
        if key not in _pools:
            _pools[key] = Pool(key[1], jobs)
    return [result.verdict for result in _pools[key].grade_all(candidates, timed=True)]


def debug(source: str | bytes, op: str, settings: Settings | None = None) -> Debugger:
    """The debugger on the smallest failing case, or on a small one. Raises `UsageError` if no kernel can be run."""
    return _debugging(candidate(source, op), None, settings)[0]


def debug_file(path: str | os.PathLike[str], op: str | None = None, settings: Settings | None = None) -> Debugger:
    return _debugging(one_candidate(Path(path), op), None, settings)[0]


def first_parting(source: str | bytes, other: str | bytes, op: str, settings: Settings | None = None) -> Parting | None:
    """The first line at which two versions part on the same input. None if they agree."""
    mine, theirs = _debugging(candidate(source, op), candidate(other, op).source, settings)
    return mine.against(theirs)


def debug_script(path: str | os.PathLike[str], arguments: Sequence[str] = ()) -> Debugger:
    """Run a program here, with no sandbox. From then on, this process's CUDA tensors and kernels are simulated."""
    from triton_mutate.live.debugging import DebuggedScript
    from triton_mutate.live.session import SessionSettings

    with _debug_lock:
        return DebuggedScript(Path(path), arguments, SessionSettings(), breakpoints=False).debugger


def _debugging(chosen: Candidate, against: bytes | None, settings: Settings | None) -> list[Debugger]:
    key = os.getpid(), replace(settings or Settings(), device=Device.CPU)
    with _debug_lock:
        if key not in _graders:
            _graders[key] = Grader(key[1])
        result = debug_candidate(_graders[key], chosen, against)
    if not (found := result.debugging):
        raise InternalError(result.verdict.message)
    if found.problem:
        raise UsageError(f"the debugger cannot run this: {found.problem}")
    return list(filter(None, [found.debugger, found.other]))
