"""`assignments.json`: who is in a class, and which exercises each student was given. It lies beside the answer key."""

import enum
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from triton_mutate.base.storage import read_document
from triton_mutate.grader.formats.paths import ASSIGNMENTS_FILE

VERSION = 2


class Id(enum.StrEnum):
    """The kinds of id that a student may have."""

    CANVAS = "canvas"  # Canvas's own number, which its downloads and its gradebook use
    NUMBER = "number"  # the school's
    LOGIN = "login"
    EMAIL = "email"
    UNKNOWN = "unknown"  # version 1 did not keep which column its id came from


class Person(msgspec.Struct, kw_only=True):
    name: str = ""
    ids: dict[Id, str] = {}
    section: str = ""

    @property
    def id(self) -> str:
        """The one that an instructor knows the student by."""
        return next((self.ids[kind] for kind in (Id.NUMBER, Id.UNKNOWN, Id.LOGIN, Id.CANVAS) if kind in self.ids), "")

    @property
    def email(self) -> str:
        return next((value for kind in (Id.EMAIL, Id.LOGIN) if "@" in (value := self.ids.get(kind, ""))), "")

    def __str__(self) -> str:
        known_by = self.id or self.email
        return f"{self.name} ({known_by})" if self.name and known_by else self.name or known_by


class Student(Person):
    folder: str  # of the handout; no two students share one
    exercises: list[str]


class Choices(msgspec.Struct, frozen=True):
    """The options that a class's exercises were dealt with."""

    ops: tuple[str, ...]
    faults: tuple[str, ...]
    per_student: int
    bugs: int
    seed: int
    vary: bool = False  # each student has variants of their own


class Assignments(msgspec.Struct):
    version: int = VERSION
    choices: Choices | None = None  # version 1 did not keep them
    hints: int = 0  # how many of each exercise's go into the handouts
    students: list[Student] = []


def read_assignments(key: Path) -> Assignments:
    return read_document(key / ASSIGNMENTS_FILE, Assignments, VERSION, _migrate) or Assignments()


def _migrate(record: dict[str, Any]) -> dict[str, Any]:
    """Version 1 listed students by one column of the roster, and put that in place of a missing name."""
    students = []
    for key, student in record["students"].items():
        is_only_column = student["name"].casefold() == key
        if is_only_column and not re.search(r"[\d@]", key):
            students.append(student)
        else:
            ids = {Id.EMAIL if "@" in key else Id.UNKNOWN: student["name"] if is_only_column else key}
            students.append(student | {"name": "" if is_only_column else student["name"], "ids": ids})
    return {"students": students}


def words(text: str) -> list[str]:
    """Without accents, case or punctuation, which the names of files and folders do not keep."""
    plain = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    return re.findall(r"[^\W_]+", plain.casefold())


def same_name(first: str, second: str) -> bool:
    """In any order, as with a surname that comes first."""
    return bool(words(first)) and sorted(words(first)) == sorted(words(second))


AnyPerson = TypeVar("AnyPerson", bound=Person)


def with_same_id(person: Person, others: Iterable[AnyPerson]) -> list[AnyPerson]:
    """Ids of different kinds are compared only if they are emails, or if the two have no kind in common."""
    mine = {kind: value.casefold() for kind, value in person.ids.items()}

    def matches(other: Person) -> bool:
        theirs = {kind: value.casefold() for kind, value in other.ids.items()}
        shared = set(mine.values()) & set(theirs.values())
        if not (kinds := mine.keys() & theirs.keys()):
            return bool(shared)
        return any(mine[kind] == theirs[kind] for kind in kinds) or any("@" in value for value in shared)

    return [other for other in others if matches(other)]


def with_same_name(person: Person, others: Iterable[AnyPerson]) -> list[AnyPerson]:
    """Those that no id tells apart from `person`."""
    return [
        other for other in others if same_name(person.name, other.name) and not person.ids.keys() & other.ids.keys()
    ]
