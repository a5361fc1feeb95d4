"""Repairs that look like an answer and are none, for the rejected side of a preference pair."""

import ast
import contextlib
import difflib
import itertools
import os
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import libcst as cst

from triton_mutate.grader.batch.pool import Graders
from triton_mutate.grader.checks.untouched import has_same_code
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.grade import Progress
from triton_mutate.grader.verdict import Outcome, Reason, Task
from triton_mutate.mutator.exercises.proof import decided
from triton_mutate.mutator.faults import exercise_faults
from triton_mutate.mutator.mutants import Mutant, find_mutants
from triton_mutate.mutator.syntax.roles import accesses, casts, launch_settings
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit, apply_edits, split_lines

_MOST_TRIES = 6


@dataclass(frozen=True)
class WrongRepair:
    code: str
    is_in_place: bool  # it changes the lines that the right repair does


def prove_wrong_repairs(
    pool: Graders, pairs: Sequence[tuple[Candidate, str]], progress: Progress
) -> list[WrongRepair | None]:
    """For each exercise and its right repair, one that the grader fails, if any is found.

    A slip that does not compile is too easy to tell apart, and a timeout may be the machine's doing.
    """
    found: list[WrongRepair | None] = []
    for start in range(0, len(pairs), 64):
        batch = pairs[start : start + 64]
        left = {at: itertools.islice(_attempts(*pair), _MOST_TRIES) for at, pair in enumerate(batch)}
        proven: dict[int, WrongRepair] = {}
        while tried := {at: attempt for at in left if at not in proven and (attempt := next(left[at], None))}:
            results = pool.grade_all([batch[at][0].answered(attempt.code.encode()) for at, attempt in tried.items()])
            for (at, attempt), result in zip(tried.items(), results, strict=True):
                verdict = decided(result).verdict
                is_dull = verdict.reason is Reason.TIMEOUT or (
                    verdict.reason is Reason.COMPILE_ERROR and attempt.is_in_place
                )
                if verdict.verdict is Outcome.FAIL and not is_dull:
                    proven[at] = attempt
        found += map(proven.get, range(len(batch)))
        progress(len(found) / len(pairs))
    return found


def _attempts(exercise: Candidate, repair: str) -> Iterator[WrongRepair]:
    """Near misses come first. A remedy leaves a slow kernel right, so it serves only where there is a bug."""
    code = exercise.source.decode()
    rng = random.Random(code)
    near = itertools.islice(_near_misses(code, repair, rng), _MOST_TRIES // 2)
    remedies = _remedies(code, rng)
    if exercise.task not in (Task.DEBUG, Task.RECOMPILE):
        remedies = (WrongRepair(mutant.code, True) for mutant in _slips(repair, rng))
    known = Candidate(b"", exercise.op, exercise.task, (exercise.source, repair.encode()))
    for attempt in itertools.chain(near, remedies):
        if not has_same_code(known.answered(attempt.code.encode())):
            yield attempt


def _near_misses(code: str, repair: str, rng: random.Random) -> Iterator[WrongRepair]:
    """The right repair at only some of its places, or with a slip in the very text that it puts in."""
    old, new = split_lines(code), split_lines(repair)
    hunks = [hunk for hunk in difflib.SequenceMatcher(None, old, new, False).get_opcodes() if hunk[0] != "equal"]
    if len(hunks) > 1:
        _, low, high, first, last = rng.choice(hunks)
        with contextlib.suppress(SyntaxError):
            ast.parse(partial := "".join([*new[:first], *old[low:high], *new[last:]]))
            yield WrongRepair(partial, True)
    start = len(os.path.commonprefix([code, repair]))  # noqa: RUF071
    end = max(len(repair) - len(os.path.commonprefix([code[::-1], repair[::-1]])), start)  # noqa: RUF071
    mended = {number + 1 for *_, first, last in hunks for number in range(first, last)}
    for mutant in _slips(repair, rng):
        if mutant.lines <= mended and any(edit.start <= end and start <= edit.end for edit in mutant.edits):
            yield WrongRepair(mutant.code, True)


def _slips(repair: str, rng: random.Random) -> Iterator[Mutant]:
    source, faults = Source(repair), [fault for fault in exercise_faults() if fault.changes_results]
    return find_mutants(source, rng.sample(faults, len(faults)))


def _remedies(code: str, rng: random.Random) -> Iterator[WrongRepair]:
    """What people try on a kernel that they do not understand. The bug stays."""
    source, by_kind = Source(code), dict[str, list[Edit]]()
    cast_already = {cast.operand for _, cast in casts(source)}
    for kernel, access in accesses(source):
        node = access.call.node
        if access.call.name != "tl.load":
            start = source.line_starts[code.count("\n", 0, source.span(node)[0])]
            indent = code[start : source.span(node)[0]]
            if indent.isspace():
                by_kind.setdefault("barrier", []).append(Edit(start, start, f"{indent}{source.tl}.debug_barrier()\n"))
        elif access.mask and not access.other:
            by_kind.setdefault("fill", []).append(source.add_arguments(node, ["other=0"]))
        elif node not in cast_already and not kernel.calls("tl.dot") and access.mask:
            by_kind.setdefault("upcast", []).append(source.append(node, f".to({source.tl}.float32)"))
    for _, call in source.calls("tl.program_id"):
        if call.node not in cast_already:
            by_kind.setdefault("widen", []).append(source.append(call.node, f".to({source.tl}.int64)"))
    for _, _, side in launch_settings(source):
        if isinstance(side, cst.Integer) and side.evaluated_value >= 32:
            by_kind.setdefault("tile", []).append(source.replace(side, str(side.evaluated_value // 2)))
    for kind in sorted(rng.sample([*by_kind], len(by_kind)), key=lambda kind: kind == "barrier"):
        yield WrongRepair(apply_edits(code, [rng.choice(by_kind[kind])]), False)
