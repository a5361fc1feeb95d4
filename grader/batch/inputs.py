"""Turns the paths that `grade` is given into things to grade."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from triton_mutate.base.errors import UsageError
from triton_mutate.grader.batch.stream import Item, Label
from triton_mutate.grader.formats.assignments import read_assignments
from triton_mutate.grader.formats.candidate import of_exercise, read_candidate, read_source
from triton_mutate.grader.formats.known_ops import find_op
from triton_mutate.grader.formats.manifest import Entry, find_entry, read_manifest
from triton_mutate.grader.formats.paths import EXERCISE_FILE, files_of, is_replies
from triton_mutate.grader.verdict import Outcome, Reason, Task, Verdict


@dataclass(frozen=True)
class Inputs:
    paths: Sequence[Path]
    op: str | None = None
    task: Task | None = None
    key: Path | None = None  # a folder of exercises. If it is given, no other manifest counts

    def __iter__(self) -> Iterator[Item]:
        for path in self.paths:
            if is_replies(path):
                yield from self._replies(path)
            elif students := self._students_in(path):
                yield from self._submissions(path, students)
            else:
                yield from (self._file(path, file) for file in files_of(path))

    def count(self) -> int:
        def rows(path: Path) -> int:
            with path.open("rb") as file:
                return sum(not line.isspace() for line in file)

        return sum(rows(path) if is_replies(path) else len(files_of(path)) for path in self.paths)

    def _replies(self, path: Path) -> Iterator[Item]:
        from triton_mutate.grader.formats.replies import Exercises, read_replies

        for row, task_id, found in read_replies(path, Exercises(self.key or Path("mutants"))):
            label = Label(str(path), row, task_id)
            yield Item(label, problem=found) if isinstance(found, str) else Item(label, found)

    def _file(self, given: Path, file: Path) -> Item:
        label, folder = Label(str(file)), file.resolve().parent
        try:
            _refuse_links(given, file)
            entry = find_entry(self.key / folder.name if self.key else folder)
            if self.key and not entry and not self.op:
                raise UsageError(f"{file} is not in a folder named after an exercise of {self.key}")
            op = find_op(self.op) if self.op else None
            found = (
                of_exercise(read_source(file), entry, self.key or folder.parent, op)
                if entry
                else read_candidate(file, op)
            )
            return Item(label, replace(found, task=self.task or found.task))
        except UsageError as error:
            return Item(label, problem=str(error))

    def _students_in(self, path: Path) -> dict[str, tuple[str, list[Entry]]]:
        """The whole class by folder, if `path` holds the folder of at least one of its students."""
        students = read_assignments(self.key).students.values() if self.key and path.is_dir() else []
        if not self.key or not any(_child(path, each.folder).is_dir() for each in students):
            return {}
        entries = read_manifest(self.key)
        return {each.folder: (each.name, [entries[name] for name in each.exercises]) for each in students}

    def _submissions(self, path: Path, students: dict[str, tuple[str, list[Entry]]]) -> Iterator[Item]:
        assert self.key
        for folder, (student, entries) in students.items():
            for entry in entries:
                file = _child(_child(_child(path, folder), entry.id), EXERCISE_FILE)
                label = Label(str(file), student=student, exercise=entry.id)
                exercise = of_exercise(b"", entry, self.key, find_op(self.op) if self.op else None)
                try:
                    _refuse_links(path, file)
                    yield Item(label, exercise.answered(read_source(file)))
                except UsageError as error:
                    message = str(error) if file.exists() else "nothing was submitted"
                    yield Item(
                        label, settled=Verdict(entry.op, entry.task, Outcome.FAIL, message, Reason.RUNTIME_ERROR)
                    )


def _child(folder: Path, name: str) -> Path:
    """The entry of this name, in any letter case."""
    if (folder / name).exists() or not folder.is_dir():
        return folder / name
    return next((each for each in folder.iterdir() if each.name.casefold() == name.casefold()), folder / name)


def _refuse_links(given: Path, file: Path) -> None:
    if given.is_dir() and file.exists() and not (file.resolve().is_relative_to(given.resolve()) and file.is_file()):
        raise UsageError(f"{file} is not a plain file within {given}")
