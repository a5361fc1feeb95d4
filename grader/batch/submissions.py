"""Matches what a class has handed in with each student's own exercises, so that each of those is graded once."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from triton_mutate.base.errors import UsageError
from triton_mutate.grader.batch.stream import Item, Label
from triton_mutate.grader.checks.untouched import has_same_code
from triton_mutate.grader.formats.assignments import Student, read_assignments
from triton_mutate.grader.formats.candidate import Candidate, defined_names, of_exercise
from triton_mutate.grader.formats.manifest import read_manifest
from triton_mutate.grader.formats.owners import named_in
from triton_mutate.grader.formats.paths import EXERCISE_FILE, HINTS_FILE
from triton_mutate.grader.formats.reports import LeftOut
from triton_mutate.grader.formats.uploads import Upload, read_uploads
from triton_mutate.grader.verdict import Outcome, Reason, Verdict
from triton_mutate.seeds import Op

_HANDED_OUT = ("readme.md", HINTS_FILE, "progress.json", "spec.py")  # these hold no answer, and are not listed
_BY_PRODUCTS = re.compile(r"repro\.py|fix\.\d+\.py")  # of `grade --repro` and of a reset
_OTHER_ARCHIVES = (".tar", ".gz", ".tgz", ".bz2", ".xz", ".rar", ".7z")  # for an instructor to unpack


@dataclass(frozen=True)
class _Found:
    upload: Upload
    owners: list[Student]  # whose it may be, going by its path
    exercise: str | None  # the one that its path names


class Submissions:
    """`student` says whose all of it is. Otherwise the paths do; if they name no one, it is one unnamed student's."""

    def __init__(self, key: Path, paths: Sequence[Path], student: Student | None, op: Op | None, alone: bool) -> None:
        """With `alone`, work that names one student only is not taken for a whole class's."""
        self.left_out: list[LeftOut] = []
        self._key, self._op, self._entries = key, op, read_manifest(key)
        self._class = read_assignments(key).students
        self._named_in = cache(lambda name: named_in(self._class, name))
        self._answers: dict[tuple[str, str], list[Upload]] = defaultdict(list)  # by student's folder and exercise
        self._doubts: set[tuple[str, str]] = set()  # likewise, where a file that was left out may be the answer
        if lost := {name for student in self._class for name in student.exercises} - self._entries.keys():
            raise UsageError(f"the manifest in {key} has lost the exercise {min(lost)}")
        found: list[_Found] = []
        is_whole_class = False
        for path in paths:
            uploads = list(read_uploads(path))
            if not path.is_dir() and uploads and uploads[0].parts == (path.name,) and uploads[0].problem:
                raise UsageError(f"cannot read {path}: {uploads[0].problem}")
            here, names_others = self._locate(path, uploads, student)
            found += here
            is_whole_class |= names_others
        named = {owner.folder for file in found for owner in file.owners}
        self._students = [student] if student else [student for student in self._class if student.folder in named]
        if not self._students:
            self._students = [self._unnamed_student(found)]
            found = [replace(file, owners=self._students) for file in found]
        elif is_whole_class and not (alone and len(named) == 1):
            self._students = self._class
        for file in sorted(found, key=lambda file: not file.owners):
            if why := self._place(file):
                self.left_out.append(LeftOut(file.upload.path, why))
        self.items = [self._item(student, name) for student in self._students for name in student.exercises]

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def _locate(self, path: Path, uploads: list[Upload], student: Student | None) -> tuple[list[_Found], bool]:
        """What each path says, and whether `path` holds students' folders and is not itself one."""
        outer = path.resolve().parts[-1 if path.is_dir() else -3 :]
        if path.is_dir() and self._exercise_in(outer):
            outer = path.resolve().parts[-2:]
        wanted = [upload for upload in uploads if upload.parts[-1].lower() not in _HANDED_OUT]
        if student:
            return [_Found(upload, [student], self._exercise_in((*outer, *upload.parts))) for upload in wanted], False
        own = self._owners(outer)
        inner = [self._owners(upload.parts) for upload in wanted]
        if len({owners[0].folder for owners in inner if len(owners) == 1}) > 1 and not any(
            outer[-1].casefold() == owner.folder.casefold() for owner in own
        ):
            own = []  # a download of the class, whose name only happens to hold an id
        found = [
            _Found(
                upload,
                self._owners((*outer, *upload.parts)) if own else owners,
                self._exercise_in((*outer, *upload.parts)),
            )
            for upload, owners in zip(wanted, inner, strict=True)
        ]
        return found, not own and any(inner)

    def _owners(self, parts: Sequence[str]) -> list[Student]:
        """The outermost name counts, since a student chooses the inner ones. Those only tell namesakes apart."""
        owners: list[Student] = []
        for name in parts:
            named = self._named_in(name) if name.lower() not in self._entries else []
            owners = [student for student in named if student in owners] or owners or named
        return owners

    def _exercise_in(self, parts: Sequence[str]) -> str | None:
        """The innermost name that holds an exercise's id, or just its hash."""
        for digest in reversed(re.findall(r"(?<![0-9a-f])[0-9a-f]{8}(?![0-9a-f])", "/".join(parts).lower())):
            if name := next((name for name in self._entries if name.endswith(digest)), None):
                return name
        return None

    def _unnamed_student(self, found: list[_Found]) -> Student:
        """The one whose exercises the paths name, or else the headers. Unless they are varied, any would do."""
        headers = {file.upload.code.removeprefix(b"\xef\xbb\xbf").partition(b"\n")[0].strip() for file in found}
        named = {file.exercise for file in found} | {
            name
            for name, entry in self._entries.items()
            if entry.variation and entry.source.partition("\n")[0].encode() in headers
        }
        nearest = max(self._class, key=lambda student: len(named.intersection(student.exercises)))
        return Student(folder="", exercises=nearest.exercises)

    def _place(self, file: _Found) -> str | None:
        """Note a file as an answer, or say why it is none."""
        upload, owners = file.upload, file.owners
        if upload.problem:
            if upload.parts[-1].lower().endswith(_OTHER_ARCHIVES):
                self._doubts |= {(owner.folder, name) for owner in owners for name in owner.exercises}
            return upload.problem
        if len(owners) != 1:
            owners = [student for student in owners or self._students if file.exercise in student.exercises]
            if len(owners) != 1 or (not file.owners and self._answers[owners[0].folder, file.exercise or ""]):
                self._doubts |= {(owner.folder, name) for owner in file.owners for name in self._answered(file, owner)}
                fits = " and ".join(map(str, file.owners))
                return f"its path fits {fits}" if fits else "its path names no student of the class"
        (student,) = owners
        if file.exercise and file.exercise not in student.exercises:
            return f"{file.exercise} is not one of this student's exercises"
        if len(names := self._answered(file, student)) > 1:
            self._doubts |= {(student.folder, name) for name in names}
            return f"it could answer {' or '.join(names)}; put it in a folder named after one"
        if not names:
            return "it defines the launcher of none of this student's exercises"
        self._answers[student.folder, names[0]].append(upload)
        return None

    def _answered(self, file: _Found, student: Student) -> list[str]:
        """The exercises of a student that a file may answer, going by its path and by the launcher that it defines."""
        names = [name for name in student.exercises if file.exercise in (None, name)]
        if file.exercise and file.upload.parts[-1].lower() == EXERCISE_FILE:
            return names
        defined = defined_names(file.upload.code.decode("utf-8-sig", errors="replace").replace("\r", "\n"))
        return [name for name in names if self._exercise(name).op.spec.launcher in defined]

    def _exercise(self, name: str) -> Candidate:
        entry = self._entries[name]
        return of_exercise(b"", entry, self._key, self._op if self._op and self._op.name == entry.op else None)

    def _item(self, student: Student, name: str) -> Item:
        """Of several files, an edited one counts before an untouched one, and then `fix.py` before other names."""
        exercise, uploads = self._exercise(name), self._answers[student.folder, name]

        def rank(upload: Upload) -> tuple[bool, ...]:
            file = upload.parts[-1].lower()
            return (
                bool(_BY_PRODUCTS.fullmatch(file)),
                has_same_code(exercise.answered(upload.code)),
                file != EXERCISE_FILE,
            )

        def settled(outcome: Outcome, message: str, reason: Reason | None = None) -> Item:
            verdict = Verdict(exercise.op.name, exercise.task, outcome, message, reason)
            return Item(
                Label(str(Path(student.folder, name, EXERCISE_FILE)), student=student, exercise=name), settled=verdict
            )

        if not uploads and (student.folder, name) in self._doubts:
            return settled(Outcome.UNVERIFIED, "a file that was left out may be the answer")
        if not uploads:
            return settled(Outcome.FAIL, "nothing was submitted", Reason.RUNTIME_ERROR)
        best, *others = sorted(uploads, key=rank)
        same = Candidate(best.code, exercise.op, exercise.task, (best.code,))
        others = [other for other in others if other.code != best.code and not has_same_code(same.answered(other.code))]
        if rivals := [other for other in others if rank(other) == rank(best)]:
            self.left_out += [
                LeftOut(upload.path, f"it is one of several answers to {name}") for upload in (best, *others)
            ]
            return settled(Outcome.UNVERIFIED, f"there are {len(rivals) + 1} different answers; leave only one")
        self.left_out += [
            LeftOut(other.path, f"{best.path} was graded instead")
            for other in uploads
            if other is not best and other.parts[-2:] != (exercise.op.name, "kernel.py")
        ]
        return Item(Label(best.path, student=student, exercise=name), exercise.answered(best.code))
