"""Which of an exercise's two faults a learner has mended, so that hints go to the other."""

import re
from collections.abc import Callable, Iterator

from triton_mutate.grader.formats.manifest import Change, Entry

IsRight = Callable[[str], bool]  # grades a source


def mended_changes(entry: Entry, source: str, is_right: IsRight) -> set[int]:
    """One is mended if its lines are the original's again, or if the file is right once the other is undone."""
    lines, handed_out = source.splitlines(), _bare(entry.source.splitlines())
    if len(entry.changes) != 2 or _bare(lines) == handed_out:
        return set()
    if restored := {
        number for number, change in enumerate(entry.changes) if _is_restored(change, _bare(lines), handed_out)
    }:
        return restored
    for number, other in enumerate(reversed(entry.changes)):
        undone = _undone(other, lines, entry.solution.splitlines()[1:])
        if undone and is_right("\n".join(undone) + "\n"):
            return {number}
    return set()


def _bare(lines: list[str]) -> list[str]:
    return [re.sub(r"\s+|#.*", "", line) for line in lines]


def _hunks(change: Change) -> Iterator[tuple[int, list[str], list[str]]]:
    """Where each starts in the seed, the seed's lines, and the exercise's."""
    for hunk in change.diff.split("@@ -")[1:]:
        head, *rows = hunk.rstrip("\n").split("\n")
        old, new = ([row[1:] for row in rows if row.startswith(sign)] for sign in "-+")
        yield int(head.partition(",")[0]) - bool(old), old, new


def _is_restored(change: Change, lines: list[str], handed_out: list[str]) -> bool:
    rows = change.diff.split("\n")
    old, new = ({*_bare([row[1:] for row in rows if row.startswith(sign)])} - {""} for sign in "-+")
    is_back = all(lines.count(line) > handed_out.count(line) for line in old - new)
    return old != new and is_back and all(lines.count(line) < handed_out.count(line) for line in new - old)


def _undone(change: Change, lines: list[str], seed: list[str]) -> list[str] | None:
    """None if the learner has edited the lines of the change, or the one before a line that it took out."""
    for start, old, new in reversed(list(_hunks(change))):
        before = [] if new else seed[start - 1 : start]
        sought, bare = _bare(before + new), _bare(lines)
        places = [at for at in range(len(lines)) if bare[at : at + len(sought)] == sought]
        if not places:
            return None
        at = min(places, key=lambda at: abs(at - start)) + len(before)
        lines = [*lines[:at], *old, *lines[at + len(new) :]]
    return lines
