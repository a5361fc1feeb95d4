"""Verdicts as files for instructors: CSV, JUnit XML and Gradescope's results.json."""

import csv
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from triton_mutate.base.storage import write_atomically
from triton_mutate.base.text import printable
from triton_mutate.grader.verdict import Outcome, Verdict


@dataclass(frozen=True)
class Mark:
    student: str
    exercise: str
    verdict: Verdict

    @property
    def details(self) -> str:
        each = self.verdict
        rows = {"": each.message, "line ": each.line, "case: ": each.case, "config: ": each.config, "note: ": each.note}
        return printable("\n".join(f"{label}{value}" for label, value in rows.items() if value))

    @property
    def counts(self) -> bool:
        """A verdict that is left open, or the grader's own failure, is never counted against a student."""
        return self.verdict.verdict in (Outcome.PASS, Outcome.FAIL)


def _csv(marks: Sequence[Mark]) -> str:
    def cell(value: object) -> str:
        text = printable("" if value is None else str(value))
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # or a spreadsheet would run it

    writer = csv.writer(out := io.StringIO())
    writer.writerow(["student", "exercise", "op", "verdict", "reason", "line", "speed_ratio", "message", "note"])
    for mark in marks:
        each, ratio = mark.verdict, mark.verdict.speed and round(mark.verdict.speed.ratio, 3)
        writer.writerow(
            map(
                cell,
                [
                    mark.student,
                    mark.exercise,
                    each.op,
                    each.verdict,
                    each.reason,
                    each.line,
                    ratio,
                    each.message,
                    each.note,
                ],
            )
        )
    return out.getvalue()


def _junit(marks: Sequence[Mark]) -> str:
    tags = {Outcome.FAIL: "failure", Outcome.ERROR: "error", Outcome.UNVERIFIED: "skipped"}
    totals = {
        name: str(sum(mark.verdict.verdict is outcome for mark in marks))
        for name, outcome in zip(("failures", "errors", "skipped"), tags, strict=True)
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", totals, name="triton-mutate", tests=str(len(marks)))
    for mark in marks:
        case = ElementTree.SubElement(
            suite, "testcase", classname=printable(mark.student or mark.verdict.op), name=printable(mark.exercise)
        )
        if tag := tags.get(mark.verdict.verdict):
            ElementTree.SubElement(
                case, tag, message=str(mark.verdict.reason or mark.verdict.verdict)
            ).text = mark.details
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def _gradescope(marks: Sequence[Mark]) -> str:
    tests = [
        {
            "name": printable(f"{mark.student} {mark.exercise}".strip()),
            "name_format": "text",
            "score": int(mark.verdict.verdict is Outcome.PASS),
            "max_score": int(mark.counts),
            "status": "passed" if mark.verdict.verdict is Outcome.PASS else "failed",
            "output": f"{mark.verdict.reason or mark.verdict.verdict}: {mark.details}",
            "output_format": "text",
            "visibility": "visible",
        }
        for mark in marks
    ]
    score, undecided = (
        sum(mark.verdict.verdict is Outcome.PASS for mark in marks),
        sum(not mark.counts for mark in marks),
    )
    output = (
        f"{score} of {len(marks)} pass."
        + f" {undecided} could not be decided here, and need an instructor." * bool(undecided)
    )
    return json.dumps({"score": score, "output": output, "output_format": "text", "tests": tests}, indent=2) + "\n"


REPORTS: dict[str, Callable[[Sequence[Mark]], str]] = {"csv": _csv, "junit": _junit, "gradescope": _gradescope}


def write_reports(marks: Sequence[Mark], reports: Sequence[tuple[str, Path]]) -> None:
    for kind, file in reports:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, REPORTS[kind](marks).encode())
