"""`assignments.json`: which exercises each student of a class was given. It lies beside the answer key."""

from pathlib import Path

import msgspec

from triton_mutate.base.storage import read_document

FILE_NAME = "assignments.json"


class Student(msgspec.Struct):
    name: str
    folder: str
    exercises: list[str]


class Assignments(msgspec.Struct):
    version: int = 1
    students: dict[str, Student] = {}  # by the roster's id for each


def read_assignments(key: Path) -> Assignments:
    return read_document(key / FILE_NAME, Assignments, Assignments().version) or Assignments()
