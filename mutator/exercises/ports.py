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
    compiled = [kernel for kernel in result.compiled if kernel.side == "seed"]
    sections = (
        [
            f"// {kernel.kernel} for {result.target}, on the largest timing shape: {kernel.config}",
            *layouts(kernel.listings["ttgir"]),
        ]
        for kernel in compiled
    )
    return new_entry(
        op,
        source,
        result,
        task=Task.PORT,
        difficulty=Difficulty.MEDIUM if all(kernel.tensor_cores == "none" for kernel in compiled) else Difficulty.HARD,
        changes=(),
        evidence=Evidence(Reason.NOT_TRITON, "this task asks for Gluon, and the kernel is plain Triton"),
        solution="",
        layouts="\n\n".join(map("\n".join, sections)),
    )
