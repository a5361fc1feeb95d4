"""Exercises that hand over a correct seed, to be written again in Gluon."""

from collections.abc import Sequence

from triton_mutate.base.errors import InternalError
from triton_mutate.grader.formats.candidate import Candidate, header
from triton_mutate.grader.formats.manifest import Difficulty, Entry, Evidence
from triton_mutate.grader.grade import Extras, Grader, Progress
from triton_mutate.grader.settings import Settings
from triton_mutate.grader.verdict import Reason, Task
from triton_mutate.ir.text import layouts
from triton_mutate.mutator.exercises.proof import new_entry, require_sound
from triton_mutate.seeds import Op


def make_ports(ops: Sequence[Op], settings: Settings, progress: Progress) -> list[Entry]:
    entries = []
    with Grader(settings) as grader:
        for op in ops:
            entries.append(_port(grader, op))
            progress(len(entries) / len(ops))
    return entries


def _port(grader: Grader, op: Op) -> Entry:
    source = header(op, Task.PORT) + op.source
    result = grader.grade(Candidate(source.encode(), op, Task.DEBUG), timed=False, extras=Extras(explain=True))
    require_sound(op, result)
    if result.unexplained:
        raise InternalError(result.unexplained)
    compiled = [each for each in result.compiled if each.side == "seed"]
    sections = (
        [
            f"// {each.kernel} for {result.target}, on the largest timing shape: {each.config}",
            *layouts(each.listings["ttgir"]),
        ]
        for each in compiled
    )
    return new_entry(
        op,
        source,
        result,
        task=Task.PORT,
        difficulty=Difficulty.MEDIUM if all(each.tensor_cores == "none" for each in compiled) else Difficulty.HARD,
        changes=(),
        evidence=Evidence(Reason.NOT_TRITON, "this task asks for Gluon, and the kernel is plain Triton"),
        solution="",
        layouts="\n\n".join(map("\n".join, sections)),
    )
