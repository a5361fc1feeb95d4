"""What a model is told, and what a good answer looks like."""

import re

import msgspec

from triton_mutate.grader.formats.candidate import without_header
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.verdict import Task, Verdict
from triton_mutate.mutator.datasets.diagnosis import conclusion, reasoning
from triton_mutate.mutator.datasets.edits import differences, unified_diff
from triton_mutate.mutator.datasets.observations import Observations
from triton_mutate.mutator.exercises.readme import fenced, statement, symptom
from triton_mutate.seeds import Op

Message = dict[str, str]

_WHOLE_FILE = "with its imports, kernels and launcher, in one fenced Python block."
_REPAIRING = f"You repair Triton kernels. Explain the cause briefly, then give the whole corrected file, {_WHOLE_FILE}"
_WRITING = f"You write Triton kernels. Give the whole file, {_WHOLE_FILE}"


def system(entry: Entry) -> str:
    return _WRITING if entry.task in (Task.WRITE, Task.PORT) else _REPAIRING


def as_prompted(entry: Entry) -> Entry:
    """Without the header, which names the op. The symptom's lines move up with the code."""
    source, seen = without_header(entry.source), entry.evidence
    if source == entry.source:
        return entry
    message = re.sub(r"(?<=\bline )\d+", lambda number: str(int(number[0]) - 1), seen.message)
    evidence = msgspec.structs.replace(seen, line=seen.line and seen.line - 1, message=message)
    return msgspec.structs.replace(entry, source=source, evidence=evidence)


def question(entry: Entry, op: Op) -> str:
    """The contract, the symptom and the code. Nothing in it names the fault."""
    entry = as_prompted(entry)
    return f"{statement(entry, op)}\n## fix.py\n\n{fenced(entry.source, 'python')}\n"


def conversation(entry: Entry, op: Op) -> list[Message]:
    return [{"role": "system", "content": system(entry)}, {"role": "user", "content": question(entry, op)}]


def answer(entry: Entry, seen: Observations | None, code: str, is_in_place: bool = True) -> Message:
    """A reply that reasons from the symptom to its edits, and gives `code`. One that writes a kernel has just that."""
    parts = []
    if seen:
        prompted = as_prompted(entry)
        mends = differences(prompted.source, without_header(entry.solution))
        parts += reasoning(prompted.evidence, seen, mends, with_parting=is_in_place)
        parts += [conclusion(differences(prompted.source, code)), fenced(unified_diff(prompted.source, code), "diff")]
    return {"role": "assistant", "content": "\n\n".join([*parts, fenced(code, "python")])}


def feedback(verdict: Verdict, repeated: bool) -> Message:
    again = " It is the same as an earlier attempt." * repeated
    content = (
        f"The grader did not pass that attempt.{again}\n\n{symptom(verdict)}\n\nReply with the whole corrected file."
    )
    return {"role": "user", "content": content}
