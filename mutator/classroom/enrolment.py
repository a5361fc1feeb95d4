"""Finds the people of a roster among a class's students, even if the roster now has other columns."""

import re
from collections.abc import Sequence

from triton_mutate.base.errors import UsageError
from triton_mutate.grader.formats.assignments import Id, Person, Student, with_same_id, with_same_name


def enrol(roster: Sequence[Person], students: list[Student]) -> list[Student]:
    """The student that each person is. New ones are added to `students`, with no exercises yet."""
    found: dict[int, Student] = {}
    for matching in (with_same_id, with_same_name):
        taken = {student.folder for student in found.values()}
        free = [student for student in students if student.folder not in taken]
        for index, person in enumerate(roster):
            if index not in found and (matches := matching(person, free)):
                if len(matches) > 1 or any(matches[0] is student for student in found.values()):
                    raise UsageError(f"cannot tell which student of the class {person} is; {_advice(students)}")
                found[index] = matches[0]
    if students and not found and not _comparable(roster[0], students[0]):
        raise UsageError(f"cannot tell whether this roster's students are in the class already; {_advice(students)}")
    for index, person in enumerate(roster):
        if index not in found:
            found[index] = Student(folder=_new_folder(person, students), exercises=[])
            students.append(found[index])
        _update(found[index], person)
    return [found[index] for index in range(len(roster))]


def _comparable(person: Person, student: Student) -> bool:
    return bool(person.ids.keys() & student.ids.keys() or (person.name and student.name))


def _advice(students: Sequence[Student]) -> str:
    return f"add the column that it was enrolled by, as in {students[0]}"


def _update(student: Student, person: Person) -> None:
    student.name, student.section = person.name or student.name, person.section or student.section
    student.ids = student.ids | person.ids
    if student.ids.get(Id.UNKNOWN, "").casefold() in map(str.casefold, person.ids.values()):
        del student.ids[Id.UNKNOWN]


def _new_folder(person: Person, students: Sequence[Student]) -> str:
    taken = {student.folder for student in students}
    base = (
        re.sub(r"[^\w@.-]+", "-", (person.id or person.email or person.name).casefold()).strip(".-")[:60] or "student"
    )
    names = (base, *(f"{base}-{number}" for number in range(2, len(taken) + 3)))
    return next(name for name in names if name not in taken)
