"""Reads the list of a class's students."""

from pathlib import Path

from triton_mutate.base.errors import UsageError
from triton_mutate.base.tables import read_table

_IDS = ("id", "sid", "student id", "username", "email", "e-mail", "email address")
_NAMES = ("name", "full name", "student", "student name")


def read_roster(path: Path) -> dict[str, str]:
    """Each student's name, by an id: from an id or email column if there is one, and else the name itself."""
    known = {*_IDS, *_NAMES, "last name"}
    students: dict[str, str] = {}
    for line, row in read_table(path, lambda names: not known.isdisjoint(names), "a column called name, id or email"):
        name = next(
            filter(None, map(row.get, _NAMES)), f"{row.get('first name', '')} {row.get('last name', '')}".strip()
        )
        key = next(filter(None, map(row.get, _IDS)), name)
        if not any(each.isalnum() for each in key):
            raise UsageError(f"{path}, line {line}: the student has no name or id" + f", only {key[:40]!r}" * bool(key))
        if key.casefold() in students:
            raise UsageError(f"{path}, line {line}: {key!r} is there twice; give each student an id")
        students[key.casefold()] = name or key
    if not students:
        raise UsageError(f"{path} lists no students")
    return students
