"""Gives each student of a roster exercises of their own, in folders that hold no answers."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from triton_mutate.base.errors import UsageError
from triton_mutate.base.storage import write_document
from triton_mutate.grader.formats import assignments
from triton_mutate.grader.formats.assignments import Student, read_assignments
from triton_mutate.grader.formats.manifest import Entry, read_manifest
from triton_mutate.mutator.exercises.folder import hand_out, write_exercises


def assign(roster: dict[str, str], entries: Sequence[Entry], each: int, out: Path, seed: int) -> list[Student]:
    """Write `out/key` and `out/handouts`. Students who have exercises already keep them.

    Every student's first exercise is of one op and difficulty, and so is the second, and so on.
    """
    slots = _slots(entries, each)
    key = out / "key"
    key.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".lock"):
        record = read_assignments(key)
        used = Counter(name for student in record.students.values() for name in student.exercises)
        for name in sorted(roster.keys() - record.students.keys()):
            rng, chosen = random.Random(f"{seed} {name}"), list[str]()
            for group in slots:
                chosen.append(
                    min(
                        (entry.id for entry in group if entry.id not in chosen), key=lambda id: (used[id], rng.random())
                    )
                )
                used[chosen[-1]] += 1
            record.students[name] = Student(
                roster[name], _folder(name, {each.folder for each in record.students.values()}), chosen
            )
        dealt_before = read_manifest(key)  # these keep the record of the op that they were made for
        write_exercises(key, [entry for entry in entries if used[entry.id] and entry.id not in dealt_before])
        write_document(key / assignments.FILE_NAME, record)
        stored, students = read_manifest(key), [record.students[name] for name in roster]
        for student in students:
            for name in student.exercises:
                hand_out(stored[name], key, out / "handouts" / student.folder)
    return students


def _slots(entries: Sequence[Entry], each: int) -> list[list[Entry]]:
    """For each of a student's exercises, those to choose from. Each op has a turn before any has a second."""
    groups: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.op, entry.difficulty].append(entry)
    rank = Counter[str]()
    ranked = []
    for (op, _), group in sorted(groups.items(), key=lambda pair: -len(pair[1])):
        ranked.append((rank[op], group))
        rank[op] += 1
    ranked.sort(key=lambda pair: pair[0])
    slots = [group for turn in range(min(each, len(entries))) for _, group in ranked if len(group) > turn][:each]
    if len(slots) < each:
        raise UsageError(f"there are only {len(entries)} such exercises, and each student needs {each}")
    return slots


def _folder(name: str, taken: set[str]) -> str:
    base = re.sub(r"[^\w@.-]+", "-", name).strip(".-")[:60] or "student"
    return next(
        each for each in (base, *(f"{base}-{number}" for number in range(2, len(taken) + 3))) if each not in taken
    )
