"""Writes exercises into a folder, and never over a file that is there."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock

from triton_mutate.grader.candidate import EXERCISE_FILE
from triton_mutate.grader.manifest import Entry, read_manifest, write_atomically, write_manifest
from triton_mutate.mutator.exercises.readme import readme
from triton_mutate.seeds import load_op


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
            statement = readme(entry, load_op(entry.locate_op(folder)))
            for file, text in ((path.with_name("README.md"), statement), (path, entry.source)):
                if not os.path.lexists(file):
                    write_atomically(file, text.encode())
            written.append(Written(entry, path, path.read_bytes() != entry.source.encode()))
    return written
