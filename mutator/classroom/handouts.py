"""A student's copy of an exercise. It works with no manifest, and holds no answer."""

import shlex
from pathlib import Path

import msgspec

from triton_mutate.base.storage import read_document, write_document
from triton_mutate.grader.formats.known_ops import op_of
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.formats.paths import EXERCISE_FILE, HINTS_FILE
from triton_mutate.grader.verdict import Task
from triton_mutate.mutator.exercises.folder import write_missing
from triton_mutate.mutator.exercises.readme import readme
from triton_mutate.mutator.exercises.solution import hints_of
from triton_mutate.mutator.exercises.student_copy import student_files

VERSION = 1


class _Hints(msgspec.Struct):
    version: int
    hints: list[str]


def hand_out(entry: Entry, key: Path, folder: Path, hints: int) -> None:
    """An own op goes along as its spec. Its seed is the answer, so the exercise stands in for that.

    A variant's contract is in the file's header, and its seed stays in the key.
    """
    op, folder = op_of(entry, key), folder / entry.id
    files, options, remark = {EXERCISE_FILE: entry.source.encode()}, "", ""
    if op.harvested:
        files |= {f"{op.name}/{name}": content for name, content in student_files(op, key).items()}
    elif not op.built_in:
        files |= {
            f"{op.name}/spec.py": (op.folder / "spec.py").read_bytes(),
            f"{op.name}/kernel.py": files[EXERCISE_FILE],
        }
    if not op.built_in:
        options = f" --op {shlex.quote(f'./{op.name}')} --device cpu"
    if entry.variation or not op.built_in:
        options += " --task debug" * (entry.task is not Task.DEBUG)
        remark = " That checks its results; speed and recompiles are judged when you hand it in."
        remark += " Keep the file's first line, which gives the grader its contract." * bool(entry.variation)
    write_missing(folder, files | {"README.md": readme(entry, op, options, remark).encode()})
    if hints:
        write_document(folder / HINTS_FILE, _Hints(VERSION, hints_of(entry)[: hints * max(len(entry.changes), 1)]))
    else:
        (folder / HINTS_FILE).unlink(missing_ok=True)


def handed_out_hints(folder: Path) -> list[str]:
    found = read_document(folder / HINTS_FILE, _Hints, VERSION)
    return found.hints if found else []
