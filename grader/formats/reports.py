"""Verdicts as files for instructors: CSV, JUnit XML, and what Gradescope, Canvas and Moodle take."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from triton_mutate.base.errors import UsageError
from triton_mutate.base.outputs import begins_with, check_output
from triton_mutate.base.storage import write_atomically
from triton_mutate.base.text import printable
from triton_mutate.grader.formats.assignments import Id, Student
from triton_mutate.grader.verdict import Outcome, Verdict

_FIRST_COLUMNS = ["student", "exercise", "op", "verdict", "reason", "line", "speed_ratio", "message"]
_LATER_COLUMNS = ["note", "id", "email", "total"]
_CANVAS_COLUMNS = ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "triton-mutate"]
_MOODLE_COLUMNS = ["Full name", "ID number", "Email address", "Username", "triton-mutate", "Feedback"]
_NO_SCORE = "No score was given, and this is not the student's fault. Please tell an instructor:"


@dataclass(frozen=True)
class LeftOut:
    """A file that was handed in and not graded."""

    path: str
    why: str

    def __str__(self) -> str:
        return printable(f"Left out {self.path}: {self.why}")


@dataclass(frozen=True)
class Mark:
    student: Student | None
    exercise: str
    verdict: Verdict

    @property
    def details(self) -> str:
        verdict = self.verdict
        rows = {"": verdict.message, "line ": verdict.line, "case: ": verdict.case, "config: ": verdict.config}
        rows["note: "] = verdict.note
        return printable("\n".join(f"{label}{value}" for label, value in rows.items() if value))

    @property
    def counts(self) -> bool:
        """A verdict that is left open, or the grader's own failure, is never counted against a student."""
        return self.verdict.verdict in (Outcome.PASS, Outcome.FAIL)

    @property
    def passed(self) -> bool:
        return self.verdict.verdict is Outcome.PASS


def by_student(marks: Iterable[Mark]) -> list[tuple[Student, list[Mark]]]:
    groups = defaultdict(list)
    for mark in marks:
        if mark.student:
            groups[mark.student.folder].append(mark)
    return [(group[0].student, group) for group in groups.values() if group[0].student]


def total(marks: Sequence[Mark]) -> int | None:
    """One point for each pass. There is no total while an exercise is undecided."""
    return sum(mark.passed for mark in marks) if all(mark.counts for mark in marks) else None


def _table(rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        text = printable("" if value is None else str(value))
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # or a spreadsheet would run it

    csv.writer(out := io.StringIO()).writerows(map(cell, row) for row in rows)
    return out.getvalue()


def _csv(marks: Sequence[Mark], left_out: Sequence[LeftOut]) -> str:
    totals = {student.folder: total(group) for student, group in by_student(marks)}
    rows: list[Sequence[object]] = [_FIRST_COLUMNS + _LATER_COLUMNS]
    for mark in marks:
        verdict, student = mark.verdict, mark.student or Student(folder="", exercises=[])
        ratio = verdict.speed and round(verdict.speed.ratio, 3)
        found = verdict.op, verdict.verdict, verdict.reason, verdict.line, ratio, verdict.message, verdict.note
        name = student.name or str(student)
        rows.append([name, mark.exercise, *found, student.id, student.email, totals.get(student.folder)])
    return _table(rows)


def _gradebook(marks: Sequence[Mark]) -> list[tuple[Student, list[Mark]]]:
    if not all(mark.student and mark.student.folder for mark in marks):
        raise UsageError(
            "a gradebook needs to know whose work this is; name the key with --exercises, or use --student"
        )
    return by_student(marks)


def _canvas(marks: Sequence[Mark], left_out: Sequence[LeftOut]) -> str:
    """Canvas knows a student by ID, SIS User ID, SIS Login ID or name, in that order."""
    students = _gradebook(marks)
    rows: list[Sequence[object]] = [_CANVAS_COLUMNS, ["Points Possible", "", "", "", "", len(students[0][1])]]
    for student, group in students:
        number, login = student.ids.get(Id.NUMBER) or student.ids.get(Id.UNKNOWN), student.ids.get(Id.LOGIN)
        ids = student.ids.get(Id.CANVAS), number, login or student.email
        rows.append([student.name or str(student), *ids, student.section, total(group)])
    return _table(rows)


def _moodle(marks: Sequence[Mark], left_out: Sequence[LeftOut]) -> str:
    rows: list[Sequence[object]] = [_MOODLE_COLUMNS]
    for student, group in _gradebook(marks):
        feedback = [f"{mark.exercise}: {mark.verdict.reason or mark.verdict.verdict}" for mark in group]
        feedback += dict.fromkeys(mark.verdict.note for mark in group if mark.verdict.note)
        rows.append(
            [student.name, student.id, student.email, student.ids.get(Id.LOGIN), total(group), "; ".join(feedback)]
        )
    return _table(rows)


def _junit(marks: Sequence[Mark], left_out: Sequence[LeftOut]) -> str:
    tags = {Outcome.FAIL: "failure", Outcome.ERROR: "error", Outcome.UNVERIFIED: "skipped"}
    totals = {
        name: str(sum(mark.verdict.verdict is outcome for mark in marks))
        for name, outcome in zip(("failures", "errors", "skipped"), tags, strict=True)
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", totals, name="triton-mutate", tests=str(len(marks)))
    for mark in marks:
        group = printable(str(mark.student or "") or mark.verdict.op)
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=printable(mark.exercise))
        if tag := tags.get(mark.verdict.verdict):
            reason = str(mark.verdict.reason or mark.verdict.verdict)
            ElementTree.SubElement(case, tag, message=reason).text = mark.details
        elif mark.verdict.note:
            ElementTree.SubElement(case, "system-out").text = mark.details
    if left_out:
        ElementTree.SubElement(suite, "system-err").text = "\n".join(map(str, left_out))
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def _gradescope(marks: Sequence[Mark], left_out: Sequence[LeftOut]) -> str:
    if errors := [mark.verdict.message for mark in marks if mark.verdict.verdict is Outcome.ERROR]:
        return without_score(errors[0])
    is_class = len(by_student(marks)) > 1
    tests = [
        {
            "name": printable(f"{mark.student} {mark.exercise}" if is_class else mark.exercise),
            "name_format": "text",
            "score": int(mark.passed),
            "max_score": int(mark.counts),
            "status": "passed" if mark.passed else "failed",
            "output": f"{mark.verdict.reason or mark.verdict.verdict}: {mark.details}",
            "output_format": "text",
            "visibility": "visible",
        }
        for mark in marks
    ]
    score, undecided = sum(mark.passed for mark in marks), sum(not mark.counts for mark in marks)
    summary = f"{score} of {len(marks)} pass."
    summary += f" {undecided} could not be decided here, and need an instructor." * bool(undecided)
    output = "\n".join([summary, *map(str, left_out)])
    return json.dumps({"score": score, "output": output, "output_format": "text", "tests": tests}, indent=2) + "\n"


def without_score(why: object) -> str:
    """Gradescope's results for a failure of ours. They have no score at all, since a 0 would stand as a mark."""
    return json.dumps({"output": printable(f"{_NO_SCORE} {why}"), "output_format": "text"}, indent=2) + "\n"


@dataclass(frozen=True)
class _Report:
    render: Callable[[Sequence[Mark], Sequence[LeftOut]], str]
    start: str  # a pattern for how it begins, in every release


REPORTS = {
    "csv": _Report(_csv, rf"{','.join(_FIRST_COLUMNS)}(,{','.join(_LATER_COLUMNS)})?\n"),
    "canvas": _Report(_canvas, ",".join(_CANVAS_COLUMNS) + r"\n"),
    "moodle": _Report(_moodle, ",".join(_MOODLE_COLUMNS) + r"\n"),
    "junit": _Report(_junit, r'<\?xml[^>]*>\s*<testsuites>\s*<testsuite [^>]*name="triton-mutate"'),
    "gradescope": _Report(
        _gradescope, rf'\{{\s*("score": \d+,\s*"output": "\d+ of \d+ pass\.|"output": "{re.escape(_NO_SCORE)})'
    ),
}


def check_report(kind: str, file: Path) -> None:
    check_output(file, f"a {kind} report", begins_with(REPORTS[kind].start))


def write_report(kind: str, file: Path, marks: Sequence[Mark], left_out: Sequence[LeftOut] = ()) -> None:
    write_atomically(file, REPORTS[kind].render(marks, left_out).encode())
