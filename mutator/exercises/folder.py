"""Writes exercises into a folder, and never over a file that is there."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock

from triton_mutate.grader.candidate import EXERCISE_FILE
from triton_mutate.grader.manifest import Entry, read_manifest, write_atomically, write_manifest
from triton_mutate.grader.verdict import Task
from triton_mutate.seeds import Op, load_op

_TASKS = {
    Task.DEBUG: "`fix.py` has {faults}. Make it meet the contract. On a GPU it may take {limit}× the original's time.",
    Task.OPTIMIZE: "`fix.py` is right but slow. Bring it within {limit}× the original's time, as timed on a GPU.",
    Task.RECOMPILE: "`fix.py` is right, but as sizes vary it compiles or tunes more than the original. Stop that.",
}


@dataclass(frozen=True)
class Written:
    entry: Entry
    path: Path  # of its `fix.py`
    edited: bool  # it was there already with other content, and was left alone


def write_exercises(folder: Path, entries: Sequence[Entry]) -> list[Written]:
    folder.mkdir(parents=True, exist_ok=True)
    stored = [
        msgspec.structs.replace(each, op_folder=each.op_folder and os.path.relpath(each.op_folder, folder.resolve()))
        for each in entries
    ]
    written = []
    with FileLock(folder / ".lock"):
        # The manifest goes first, so that no exercise is ever without its entry.
        write_manifest(folder, (read_manifest(folder) | {entry.id: entry for entry in stored}).values())
        for entry in stored:
            (folder / entry.id).mkdir(exist_ok=True)
            path = folder / entry.id / EXERCISE_FILE
            readme = describe(entry, load_op(entry.locate_op(folder)))
            for file, text in ((path.with_name("README.md"), readme), (path, entry.source)):
                if not os.path.lexists(file):
                    write_atomically(file, text.encode())
            written.append(Written(entry, path, path.read_bytes() != entry.source.encode()))
    return written


def describe(entry: Entry, op: Op) -> str:
    """An exercise's README. It gives what the grader saw, and nothing of the fault."""
    evidence = entry.evidence
    task = _TASKS[entry.task].format(
        faults="a bug" if len(entry.changes) == 1 else "two bugs", limit=entry.task.speed_limit
    )
    rows = {
        "verdict": f"fail ({evidence.reason})",
        "what": evidence.message,
        "line": evidence.line,
        "case": evidence.case,
        "config": evidence.config,
    }
    symptom = "\n".join(f"{label:<8} {value}" for label, value in rows.items() if value)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", symptom))])
    return (
        f"# {entry.id}\n\n"
        f"## Task\n\n{task} Check your work with `grade fix.py`.\n\nDifficulty: {entry.difficulty}\n\n"
        f"## Contract\n\n{op.spec.contract}\n\n{op.spec.host.rule}\n\n"
        f"## Symptom\n\n{fence}text\n{symptom}\n{fence}\n"
    )
