"""Turns the paths that `grade` is given into things to grade."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from triton_mutate.base.errors import UsageError
from triton_mutate.grader.batch.stream import Item, Label
from triton_mutate.grader.batch.submissions import Submissions
from triton_mutate.grader.formats.assignments import read_assignments
from triton_mutate.grader.formats.candidate import Candidate, of_exercise, read_candidate, read_source
from triton_mutate.grader.formats.known_ops import find_op
from triton_mutate.grader.formats.manifest import find_entry
from triton_mutate.grader.formats.owners import GRADESCOPE_METADATA, find_student, gradescopes_student
from triton_mutate.grader.formats.paths import files_of, is_replies, is_submission
from triton_mutate.grader.formats.reports import LeftOut
from triton_mutate.grader.formats.uploads import is_plain_file
from triton_mutate.grader.verdict import Task
from triton_mutate.seeds import Op


@dataclass(frozen=True)
class Inputs:
    paths: Sequence[Path]
    op: str | None = None
    task: Task | None = None
    key: Path | None = None  # a folder of exercises. If it is given, no other manifest counts
    student: str | None = None  # of the key's class, whose work all of it is
    for_gradescope: bool = False  # then it is one student's upload, unless it names several

    def __iter__(self) -> Iterator[Item]:
        for item in self._items():
            candidate = item.candidate and replace(item.candidate, task=self.task or item.candidate.task)
            yield replace(item, candidate=candidate)

    def count(self) -> int:
        def rows(path: Path) -> int:
            with path.open("rb") as file:
                return sum(not line.isspace() for line in file)

        others = sum(rows(path) if is_replies(path) else len(files_of(path)) for path in self._others)
        return others + (len(self._submissions.items) if self._submissions else 0)

    @property
    def left_out(self) -> list[LeftOut]:
        return self._submissions.left_out if self._submissions else []

    def _items(self) -> Iterator[Item]:
        yield from self._submissions or ()
        for path in self._others:
            yield from self._replies(path) if is_replies(path) else (self._file(path, file) for file in files_of(path))

    @cached_property
    def _op(self) -> Op | None:
        return find_op(self.op) if self.op else None

    @property
    def _others(self) -> list[Path]:
        is_one_students = bool(self.student) or self.for_gradescope
        return [path for path in self.paths if not is_submission(path, self.key, is_one_students)]

    @cached_property
    def _submissions(self) -> Submissions | None:
        paths = [path for path in self.paths if path not in self._others]
        if not self.key or not paths:
            if self.student:
                raise UsageError("--student goes with Python files, and --exercises with the key of a class")
            return None
        students, student = read_assignments(self.key).students, None
        if self.student:
            student = find_student(students, self.student)
        elif self.for_gradescope and (metadata := paths[0].resolve().parent / GRADESCOPE_METADATA).is_file():
            student = gradescopes_student(students, metadata)
        return Submissions(self.key, paths, student, self._op, alone=self.for_gradescope)

    def _replies(self, path: Path) -> Iterator[Item]:
        from triton_mutate.grader.formats.replies import Exercises, read_replies

        for row, task_id, found in read_replies(path, Exercises(self.key or Path("mutants")), self._op):
            label = Label(str(path), row, task_id)
            yield Item(label, problem=found) if isinstance(found, str) else Item(label, found)

    def _file(self, given: Path, file: Path) -> Item:
        label, folder = Label(str(file)), file.resolve().parent
        try:
            if given.is_dir() and file.exists() and not is_plain_file(file, given):
                raise UsageError(f"{file} is not a plain file within {given}")
            entry = find_entry(self.key / folder.name if self.key else folder)
            if self.key and not entry and not self.op:
                raise UsageError(f"{file} is not in a folder named after an exercise of {self.key}")
            if entry:
                return Item(label, of_exercise(read_source(file), entry, self.key or folder.parent, self._op))
            return Item(label, read_candidate(file, self._op))
        except UsageError as error:
            return Item(label, problem=str(error))


def one_candidate(file: Path, op: str | None = None) -> Candidate:
    """Finds its op and its task as `grade` does. An exercise's folder stands for its file."""
    items = list(Inputs([file], op)) if not is_replies(file) else []
    if len(items) != 1:
        raise UsageError(f"{file} is not one Python file")
    if not items[0].candidate:
        raise UsageError(items[0].problem)
    return items[0].candidate
