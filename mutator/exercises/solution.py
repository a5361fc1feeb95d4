"""The hints and the answer to an exercise, also when the op's seed has changed since the exercise was made."""

import difflib
import itertools

from triton_mutate.grader.formats.candidate import solution_of
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.verdict import Task
from triton_mutate.mutator.exercises.readme import fenced
from triton_mutate.mutator.exercises.skeletons import writing_hints
from triton_mutate.mutator.fault_docs import facts
from triton_mutate.seeds import Op

_PORT_HINTS = (
    "Gluon is Triton with the layouts written out. Start from the layouts in the README.",
    "Import `gluon` from `triton.experimental` and its `language` as `gl`, and use `@gluon.jit`.",
    "Pass a `gl.BlockedLayout` to each `gl.arange`, with as many warps as the launch has.",
)


def hints_of(entry: Entry) -> list[str]:
    """From vague to exact. Line numbers are those of the untouched file."""
    if entry.task is Task.WRITE:
        return writing_hints(entry.solution)
    by_change = [change.hints for change in entry.changes]
    return list(itertools.chain(*zip(*by_change, strict=True))) or list(_PORT_HINTS)


def explained_solution(entry: Entry, op: Op | None) -> str:
    """Each fault with its sheet, and the edits that make the exercise pass, as Markdown."""
    if entry.task is Task.WRITE:
        written = solution_of(entry, op) if op else entry.solution
        return f"This is one way to write it:\n\n{_diff(entry.source, written)}\n"
    sheets = [
        f"**{change.fault}**, on line {change.line}. {change.sheet.summary}\n\n{facts(change.sheet)}"
        for change in entry.changes
    ]
    undo = f"This undoes it:\n\n{_diff(entry.source, entry.solution)}\n"
    return "\n".join([*sheets, undo, *(further_edits(entry, op) if op else [])])


def further_edits(entry: Entry, op: Op) -> list[str]:
    """A paragraph on what today's seed has besides the repair, or none."""
    today = solution_of(entry, op)
    return [f"To meet the whole contract, change this too:\n\n{_diff(entry.solution, today)}"] * (
        today.splitlines() != entry.solution.splitlines()
    )


def _diff(before: str, after: str) -> str:
    rows = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm=""))
    return fenced("\n".join(row for row in rows[2:] if not row.startswith("@@")), "diff")
