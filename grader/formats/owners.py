"""Works out whose an upload is: from the names on its path, or from what Gradescope says."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from triton_mutate.base.errors import UsageError
from triton_mutate.base.tables import read_text
from triton_mutate.grader.formats.assignments import (
    Id,
    Person,
    Student,
    same_name,
    with_same_id,
    with_same_name,
    words,
)

GRADESCOPE_METADATA = "submission_metadata.json"  # beside the folder of the submission
_CANVAS_FILE = re.compile(r"([^_]+)_(?:late_)?(\d+)_\d+_(.*)", re.IGNORECASE)  # lastfirst_user_attachment_fix.py
_MOODLE_FOLDER = re.compile(r"(.*?)_\d+_assignsubmission_.*")  # First Last_participant_assignsubmission_file
_DECORATION = re.compile(r"(\s*\(\d+\)|[ -]+copy( \d+)?|\.(zip|py|ipynb|txt))+$", re.IGNORECASE)


class _User(msgspec.Struct):
    name: str | None = None
    email: str | None = None
    sid: str | int | None = None


class _Metadata(msgspec.Struct):
    users: list[_User]


def find_student(students: Sequence[Student], text: str) -> Student:
    """By an id, an email, a folder or a name."""
    return _the_one(_exactly(students, text), repr(text))


def gradescopes_student(students: Sequence[Student], metadata: Path) -> Student | None:
    """None if the submission is no one's, as when an instructor tries the autograder."""
    try:
        users = msgspec.json.decode(read_text(metadata), type=_Metadata).users
    except msgspec.DecodeError as error:
        raise UsageError(f"{metadata}: {error}") from None
    if not users:
        return None
    if len(users) > 1:
        raise UsageError(f"the submission is by {len(users)} students, and each student has exercises of their own")
    ids = {Id.EMAIL: users[0].email, Id.NUMBER: users[0].sid}
    person = Person(name=users[0].name or "", ids={kind: str(value).strip() for kind, value in ids.items() if value})
    return _the_one(with_same_id(person, students) or with_same_name(person, students), str(person))


def _the_one(found: Sequence[Student], who: str) -> Student:
    if len(found) != 1:
        raise UsageError(f"{who} fits {len(found)} students of the class" if found else f"{who} is not in the class")
    return found[0]


def named_in(students: Sequence[Student], name: str) -> list[Student]:
    """The students that the name of one file or folder may stand for."""
    if found := _exactly(students, name) or _exactly(students, _DECORATION.sub("", name)):
        return found
    if canvas := _CANVAS_FILE.fullmatch(name):
        squashed, number, own_name = canvas.groups()
        return (
            [student for student in students if student.ids.get(Id.CANVAS) == number]
            or [student for student in students if "".join(words(squashed)) in _squashed_names(student)]
            or [student for student in students if student.ids.get(Id.UNKNOWN) == number]
            or named_in(students, own_name)
        )
    if moodle := _MOODLE_FOLDER.fullmatch(name):
        name = moodle[1]
    found_words = f" {' '.join(words(name))} "  # such as "hw1-1002" or "Ada Lovelace final"
    by_id = [
        student
        for student in students
        if any(
            re.search(r"[\d@]", id) and len(id) > 2 and f" {' '.join(words(id))} " in found_words
            for id in student.ids.values()
        )
    ]
    by_name = [
        student for student in students if len(words(student.name)) > 1 and {*words(student.name)} <= {*words(name)}
    ]
    return by_id or _exactly(students, name) or by_name


def _exactly(students: Sequence[Student], text: str) -> list[Student]:
    folded = text.strip().casefold()
    return (
        [student for student in students if student.folder.casefold() == folded]
        or [student for student in students if folded in map(str.casefold, student.ids.values())]
        or [student for student in students if same_name(student.name, text)]
    )


def _squashed_names(student: Student) -> set[str]:
    """The surname may be first or last on the roster, and may have several words."""
    parts = words(student.name)
    return {"".join(parts[start:] + parts[:start]) for start in range(len(parts))}
