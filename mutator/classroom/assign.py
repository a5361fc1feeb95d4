"""Gives each student of a roster exercises of their own, in folders that hold no answers."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from triton_mutate.base.errors import UsageError
from triton_mutate.base.storage import write_document
from triton_mutate.grader.formats.assignments import Assignments, Choices, Person, Student, read_assignments
from triton_mutate.grader.formats.manifest import Entry, read_manifest
from triton_mutate.grader.formats.paths import ASSIGNMENTS_FILE
from triton_mutate.mutator.classroom.enrolment import enrol
from triton_mutate.mutator.classroom.handouts import hand_out
from triton_mutate.mutator.exercises.folder import write_exercises

Vary = Callable[[Sequence[Sequence[Entry]], int, Sequence[Entry]], list[list[Entry]]]


def check_assignment(roster: Sequence[Person], choices: Choices, out: Path) -> None:
    """Raise what `assign` would, before any exercise is proven."""
    record = read_assignments(out / "key")
    _require_same_choices(record, choices, out / "key")
    enrol(roster, record.students)


def assign(
    roster: Sequence[Person],
    entries: Sequence[Entry],
    choices: Choices,
    out: Path,
    hints: int | None,
    vary: Vary | None = None,
) -> list[Student]:
    """Write `out/key` and `out/handouts`. Students who have exercises already keep them.

    Every student's first exercise is of one op and difficulty, and so is the second, and so on. `vary` makes exercises
    like those, one for each new student. Where it falls short, students draw from `entries`.
    """
    key = out / "key"
    key.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".lock"):
        if not (key / ".gitignore").exists():
            (key / ".gitignore").write_text("# The answers, and the students' names.\n*\n")
        record, stored = read_assignments(key), read_manifest(key)
        _require_same_choices(record, choices, key)
        if record.students:
            slots = _slots_like([stored[name] for name in record.students[0].exercises], [*entries, *stored.values()])
        else:
            slots = _slots(entries, choices.per_student)
        students = enrol(roster, record.students)
        used = Counter(name for student in record.students for name in student.exercises)
        newcomers = sorted((new for new in students if not new.exercises), key=lambda student: student.folder)
        by_id = stored | {entry.id: entry for entry in entries}
        alike = [[by_id[name] for name in slot] for slot in slots]
        variants = vary(alike, len(newcomers), [*stored.values()]) if vary and newcomers else [[] for _ in slots]
        entries = [*entries, *(entry for own in variants for entry in own)]
        for number, student in enumerate(newcomers):
            rng = random.Random(f"{choices.seed} {student.folder}")
            for slot, own in zip(slots, variants, strict=True):
                free = (
                    [own[number].id] if number < len(own) else [name for name in slot if name not in student.exercises]
                )
                student.exercises.append(min(free, key=lambda name: (used[name], rng.random())))
                used[student.exercises[-1]] += 1
        # Exercises that were dealt before keep the record of the op that they were made for.
        write_exercises(key, [entry for entry in entries if used[entry.id] and entry.id not in stored])
        record.choices, record.hints = choices, record.hints if hints is None else hints
        write_document(key / ASSIGNMENTS_FILE, record)
        stored = read_manifest(key)
        for student in students:
            for name in student.exercises:
                hand_out(stored[name], key, out / "handouts" / student.folder, record.hints)
    return students


def sharing_an_answer(out: Path) -> list[str]:
    """The ops for which two students' exercises have the same solution."""
    entries, students = read_manifest(out / "key"), read_assignments(out / "key").students
    hands = ({(entries[name].op, entries[name].seed) for name in student.exercises} for student in students)
    holders = Counter(answer for hand in hands for answer in hand)
    return sorted({op for (op, _), count in holders.items() if count > 1})


def _require_same_choices(record: Assignments, choices: Choices, key: Path) -> None:
    if not record.students or record.choices == choices:
        return
    entries = read_manifest(key).values()
    ops, faults = {entry.op for entry in entries}, {change.fault for entry in entries for change in entry.changes}
    per_student = len(record.students[0].exercises)
    if not record.choices and (  # all that can be told of a class from before the choices were kept
        per_student == choices.per_student
        and not choices.vary
        and ops <= set(choices.ops)
        and len(ops) == min(per_student, len(choices.ops))
        and faults <= set(choices.faults or faults)
        and all(len(entry.changes) == choices.bugs for entry in entries)
    ):
        return
    said = f"--op {' '.join(sorted(ops))} --each {per_student}"
    if dealt := record.choices:
        named = f" --fault {' '.join(dealt.faults)}" * bool(dealt.faults)
        said = f"--op {' '.join(dealt.ops)}{named} --each {dealt.per_student} --bugs {dealt.bugs} --seed {dealt.seed}"
        said += " --vary" if dealt.vary else " --no-vary"
    raise UsageError(
        f"{key.parent} holds an assignment that was dealt with {said}. "
        "Use those options to add students to it, or --out with another folder for a new one"
    )


def _slots(entries: Sequence[Entry], count: int) -> list[list[str]]:
    """For each of a student's exercises, the ids to choose from. Each op has a turn before any has a second."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for entry in entries:
        groups[entry.op, entry.difficulty].append(entry.id)
    rank = Counter[str]()
    ranked = []
    for (op, _), group in sorted(groups.items(), key=lambda pair: -len(pair[1])):
        ranked.append((rank[op], group))
        rank[op] += 1
    ranked.sort(key=lambda pair: pair[0])
    slots = [group for turn in range(min(count, len(entries))) for _, group in ranked if len(group) > turn][:count]
    if len(slots) < count:
        raise UsageError(f"there are only {len(entries)} such exercises, and each student needs {count}")
    return slots


def _slots_like(hand: Sequence[Entry], entries: Sequence[Entry]) -> list[list[str]]:
    """For a late student: exercises like those of a classmate."""
    return [
        sorted(
            {
                entry.id
                for entry in entries
                if (entry.op, entry.task, entry.difficulty) == (model.op, model.task, model.difficulty)
            }
        )
        for model in hand
    ]
