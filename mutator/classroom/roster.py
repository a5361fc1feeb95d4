"""Reads the list of a class's students: a plain CSV, or a gradebook as Canvas or Moodle exports it."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from triton_mutate.base.errors import UsageError
from triton_mutate.base.tables import read_table
from triton_mutate.grader.formats.assignments import Id, Person, same_name, with_same_id

_IDS = {
    Id.NUMBER: ("sis user id", "id", "sid", "student id", "id number", "student number"),
    Id.LOGIN: ("sis login id", "username", "login", "login id"),
    Id.EMAIL: ("email", "e-mail", "email address", "e-mail address"),
}
_NAMES = ("name", "full name", "student", "student name")
_FIRST_NAMES = ("first name", "firstname", "given name")
_LAST_NAMES = ("last name", "lastname", "surname", "family name")
_HEADINGS = {*_NAMES, *_LAST_NAMES, *(column for columns in _IDS.values() for column in columns)}
_MISSING = ("n/a", "#n/a", "na", "null", "none", "nan", "-")
_SUMS = ("total", "totals", "grand total", "average", "mean")
_SHOWN_AS_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d+|[1-9]\d{0,2}([ ,.]\d{3})+", re.IGNORECASE)
_WHOLE_WITH_POINT = re.compile(r"^(\d+)\.0$")  # as pandas writes a column of numbers that has a gap


def read_roster(path: Path) -> list[Person]:
    people: list[Person] = []
    for line, row in read_table(
        path, lambda names: not _HEADINGS.isdisjoint(names), "a column called name, id or email"
    ):
        person = _person(row)
        if _is_canvas(row) and _is_no_student(person, is_first=not people):
            continue
        if number := next(filter(_SHOWN_AS_NUMBER.fullmatch, person.ids.values()), None):
            raise UsageError(f"{path}, line {line}: the id {number} is formatted as a number; write just its digits")
        if person.name.lower().strip(":") in _SUMS:
            raise UsageError(f"{path}, line {line}: {person.name!r} is no student; remove that row")
        shown = person.id or person.email or person.name
        if not any(char.isalnum() for char in shown):
            raise UsageError(
                f"{path}, line {line}: the student has no name or id" + f", only {shown[:40]!r}" * bool(shown)
            )
        namesakes = [other for other in people if not (person.ids and other.ids) and same_name(person.name, other.name)]
        if with_same_id(person, people) or namesakes:
            raise UsageError(
                f"{path}, line {line}: {str(person)!r} is there twice; give each student an id of their own"
            )
        people.append(person)
    if not people:
        raise UsageError(f"{path} lists no students")
    return people


def _person(row: dict[str, str]) -> Person:
    def cell(columns: Sequence[str]) -> str:
        return next(filter(None, map(row.get, columns)), "")

    ids = {Id.CANVAS: row.get("id", "")} if _is_canvas(row) else {}
    row = row | ({"id": ""} if ids else {})
    ids |= {kind: cell(columns) for kind, columns in _IDS.items()}
    name = cell(_NAMES) or f"{cell(_FIRST_NAMES)} {cell(_LAST_NAMES)}".strip()
    given = {
        kind: _WHOLE_WITH_POINT.sub(r"\1", unicodedata.normalize("NFKC", value))
        for kind, value in ids.items()
        if value and value.lower() not in _MISSING
    }
    return Person(name=name, ids=given, section=row.get("section", ""))


def _is_canvas(row: dict[str, str]) -> bool:
    """There, the column "ID" holds Canvas's own number and not the school's."""
    starts = ",".join(row).startswith(("student,id,", "lastname,firstname,id,"))
    return "sis login id" in row or "sis user id" in row or (starts and "section" in row)


def _is_no_student(person: Person, is_first: bool) -> bool:
    """Canvas has rows such as "Points Possible" under its header, and a student for instructors to test with."""
    return (is_first and not person.ids) or (same_name(person.name, "Test Student") and Id.NUMBER not in person.ids)
