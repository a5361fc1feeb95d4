"""What a model is told, and what a good answer looks like."""

from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.verdict import Verdict
from triton_mutate.mutator.exercises.readme import fenced, statement, symptom
from triton_mutate.mutator.exercises.solution import further_edits
from triton_mutate.seeds import Op

Message = dict[str, str]

SYSTEM = (
    "You repair Triton kernels. Explain the cause briefly, then give the whole corrected file, with its imports, "
    "kernels and launcher, in one fenced Python block."
)


def question(entry: Entry, op: Op) -> str:
    """The contract, the symptom and the code. Nothing in it names the fault."""
    return f"{statement(entry, op)}\n## fix.py\n\n{fenced(entry.source, 'python')}\n"


def conversation(entry: Entry, op: Op) -> list[Message]:
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question(entry, op)}]


def answer(diagnosed: Entry, op: Op, code: str) -> Message:
    """A reply that explains the faults of an exercise, and then gives `code`."""
    parts = []
    for change in diagnosed.changes:
        rows = [row for row in change.diff.split("\n") if not row.startswith("@@")]
        undone = [*("-" + row[1:] for row in rows if row[0] == "+"), *("+" + row[1:] for row in rows if row[0] == "-")]
        parts += [
            f"{change.hints[-1]} {change.sheet.cause} {change.sheet.fix}",
            fenced("\n".join(undone), "diff"),
        ]
    return {
        "role": "assistant",
        "content": "\n\n".join([*parts, *further_edits(diagnosed, op), fenced(code, "python")]),
    }


def feedback(verdict: Verdict, repeated: bool) -> Message:
    again = " It is the same as an earlier attempt." * repeated
    content = (
        f"The grader did not pass that attempt.{again}\n\n{symptom(verdict)}\n\nReply with the whole corrected file."
    )
    return {"role": "user", "content": content}
