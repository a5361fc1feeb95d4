"""Writes exercises into a folder, and never over a file that is there."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock

from triton_mutate.base.storage import write_atomically
from triton_mutate.grader.formats.known_ops import op_of
from triton_mutate.grader.formats.manifest import Entry, read_manifest, write_manifest
from triton_mutate.grader.formats.paths import EXERCISE_FILE
from triton_mutate.mutator.exercises.readme import readme


@dataclass(frozen=True)
class Written:
    entry: Entry
    path: Path  # of its `fix.py`
    edited: bool  # it was there already with other content, and was left alone


def write_exercises(folder: Path, entries: Sequence[Entry]) -> list[Written]:
    folder.mkdir(parents=True, exist_ok=True)
    stored = [
        msgspec.structs.replace(entry, op_folder=entry.op_folder and os.path.relpath(entry.op_folder, folder.resolve()))
        for entry in entries
    ]
    with FileLock(folder / ".lock"):
        # The manifest goes first, so that no exercise is ever without its entry.
        write_manifest(folder, (read_manifest(folder) | {entry.id: entry for entry in stored}).values())
        return [_write_exercise(entry, folder) for entry in stored]


def write_missing(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(folder / name):
            write_atomically(folder / name, content)


def _write_exercise(entry: Entry, folder: Path) -> Written:
    options = f" --op {shlex.quote(os.path.join('..', entry.op_folder))}" if entry.op_folder else ""
    statement, source = readme(entry, op_of(entry, folder), options).encode(), entry.source.encode()
    write_missing(folder / entry.id, {"README.md": statement, EXERCISE_FILE: source})
    path = folder / entry.id / EXERCISE_FILE
    return Written(entry, path, path.read_bytes() != source)
