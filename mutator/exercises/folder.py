"""Writes exercises into a folder, and never over a file that is there."""

import os
from collections.abc import Sequence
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
        msgspec.structs.replace(each, op_folder=each.op_folder and os.path.relpath(each.op_folder, folder.resolve()))
        for each in entries
    ]
    with FileLock(folder / ".lock"):
        # The manifest goes first, so that no exercise is ever without its entry.
        write_manifest(folder, (read_manifest(folder) | {entry.id: entry for entry in stored}).values())
        return [hand_out(entry, folder, folder) for entry in stored]


def hand_out(entry: Entry, key: Path, folder: Path) -> Written:
    """Write the files of an exercise from the manifest in `key`."""
    path = folder / entry.id / EXERCISE_FILE
    path.parent.mkdir(parents=True, exist_ok=True)
    for file, text in ((path.with_name("README.md"), readme(entry, op_of(entry, key))), (path, entry.source)):
        if not os.path.lexists(file):
            write_atomically(file, text.encode())
    return Written(entry, path, path.read_bytes() != entry.source.encode())
