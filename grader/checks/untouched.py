"""Tells whether a candidate is its exercise, handed back with nothing that matters changed."""

import ast
from collections.abc import Callable

from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.verdict import Stop
from triton_mutate.seeds import Case


def has_same_code(candidate: Candidate) -> bool:
    """Comments, spacing and line endings aside."""
    try:
        return bool(candidate.handed_out) and _syntax(candidate.source) in map(_syntax, candidate.handed_out)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def has_same_launches(candidate: Candidate, recording: Recording, record: Callable[[bytes], Recording]) -> bool:
    """On the shapes where speed and recompiles are judged. A new name or a dead line does not change those.

    Both sides are recorded now, so the answer does not depend on the cases that the exercise was proven on.
    """
    cases = [*candidate.op.spec.timing, *candidate.op.spec.sweep]
    for source in candidate.handed_out:
        with record(source) as original:
            try:
                if all(_launches(recording, case) == _launches(original, case) for case in cases):
                    return True
            except Stop:
                continue
    return False


def _syntax(source: bytes) -> str:
    return ast.dump(ast.parse(source))


def _launches(recording: Recording, case: Case) -> set[tuple[bytes, ...]]:
    """What each config does. An autotuner's key is taken without the kernel's name."""
    return {
        (recording.outline(trace.calls[-1], options=True), *(key.partition(" ")[2].encode() for key in trace.tunings))
        for trace in recording.traces(case)
    }
