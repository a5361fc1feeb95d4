"""Proves that a mutant is an exercise: the grader must fail it, for the reason that its fault predicts."""

import ast
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib import metadata
from typing import Any

from triton_mutate.base.errors import InternalError, UsageError
from triton_mutate.grader.batch.pool import Graders
from triton_mutate.grader.formats.candidate import Candidate, header
from triton_mutate.grader.formats.known_ops import op_digest
from triton_mutate.grader.formats.manifest import Change, Difficulty, Entry, Evidence
from triton_mutate.grader.formats.timings import Timing, find_timing, write_timings
from triton_mutate.grader.grade import Result, UnprovenMutant
from triton_mutate.grader.verdict import Outcome, Reason, Task, Verdict
from triton_mutate.mutator.faults import exercise_faults
from triton_mutate.mutator.mutants import Mutant, find_mutants
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import apply_edits
from triton_mutate.seeds import Op
from triton_mutate.seeds.variants.varied_op import variation_of

LEAST_SLOWDOWN = 1.2
_RARE = 5  # a fault that this many cases miss takes a particular input to see


@dataclass(frozen=True)
class Draft:
    """One or more faults in an op's seed, not yet proven."""

    op: Op
    mutants: tuple[Mutant, ...]

    @property
    def task(self) -> Task:
        return self.mutants[0].fault.task

    @property
    def code(self) -> str:
        return apply_edits(self.op.source, (edit for mutant in self.mutants for edit in mutant.edits))

    @property
    def candidate(self) -> Candidate:
        source = (header(self.op, self.task) + self.code).encode()
        if self.op.harvested and self.task is Task.DEBUG:
            lines = {line for mutant in self.mutants for line in mutant.lines}
            return UnprovenMutant(source, self.op, self.task, reach=_reach(self.op.source, lines))
        return Candidate(source, self.op, self.task)

    def joined(self, other: "Draft") -> "Draft | None":
        """With the one fault of each, if those are of two kinds and on lines of their own."""
        (a,), (b,) = self.mutants, other.mutants
        apart = a.source.code[min(a.edits[-1].end, b.edits[-1].end) : max(a.edits[0].start, b.edits[0].start)]
        if self.op is not other.op or a.fault.kind == b.fault.kind or "\n" not in apart:
            return None
        return Draft(self.op, tuple(sorted((a, b), key=lambda mutant: mutant.line)))

    def line_of(self, mutant: Mutant) -> int:
        """Where one of the changes starts in the exercise's file."""
        start = mutant.edits[0].start
        earlier = [
            edit for other in self.mutants for edit in other.edits if edit.end <= start and edit not in mutant.edits
        ]
        return apply_edits(self.op.source[:start], earlier).count("\n") + 2


def _reach(source: str, lines: Iterable[int]) -> frozenset[int]:
    """The lines of the innermost branch or function around each of these. A launch compiles all or none."""
    spans = _branches(source)
    return frozenset(number for line in lines for number in min((span for span in spans if line in span), key=len))


@lru_cache(maxsize=16)
def _branches(source: str) -> list[range]:
    nodes = list(ast.walk(ast.parse(source)))
    blocks: list[list[ast.stmt]] = [[node] for node in nodes if isinstance(node, ast.FunctionDef)]
    blocks += [
        block for node in nodes if isinstance(node, ast.If) for block in (node.body, node.orelse) if _makes_ops(block)
    ]
    whole = range(source.count("\n") + 2)
    return [whole, *(range(block[0].lineno, (block[-1].end_lineno or 0) + 1) for block in blocks)]


def _makes_ops(block: Sequence[ast.stmt]) -> bool:
    """Whether a branch leaves a trace in the IR. An `elif` does not by itself, and nor may a choice of constants."""
    simple = (statement for statement in block if not isinstance(statement, ast.If))
    return any(isinstance(node, ast.Call | ast.BinOp | ast.AugAssign) for line in simple for node in ast.walk(line))


def drafts_of(op: Op, task: Task) -> list[Draft]:
    faults = [fault for fault in exercise_faults() if fault.task is task]
    return [Draft(op, (mutant,)) for mutant in find_mutants(Source(op.source), faults)]


def require_sound_seeds(pool: Graders, ops: Sequence[Op]) -> None:
    """A harvested op's kernel is its own oracle, and is checked along with its first mutant."""
    ops = [op for op in ops if not op.harvested]
    for op, result in zip(
        ops, pool.grade_all([Candidate(op.source.encode(), op, Task.DEBUG) for op in ops]), strict=True
    ):
        require_sound(op, result)


def require_sound(op: Op, result: Result) -> None:
    verdict = decided(result).verdict
    if verdict.verdict is not Outcome.PASS:
        place = f"{op.folder / 'kernel.py'}{f':{verdict.line}' if verdict.line else ''}"
        problem = f"fails its own spec as {verdict.reason}" if verdict.reason else "cannot be verified"
        raise UsageError(
            f"the seed {place} {problem}: {verdict.message}" + (f"; on {verdict.case}" if verdict.case else "")
        )


def prove(pool: Graders, drafts: Sequence[Draft]) -> Iterator[Entry | None]:
    """The exercise of each draft that is one, in order."""
    worth_grading = [
        draft.task is not Task.OPTIMIZE or pool.has_gpu or _is_slow(find_timing(draft.op, draft.code))
        for draft in drafts
    ]
    results = pool.grade_all([draft.candidate for draft, worth in zip(drafts, worth_grading, strict=True) if worth])
    for draft, worth in zip(drafts, worth_grading, strict=True):
        result = decided(next(results)) if worth else None
        evidence = result and (
            _slowness(pool, draft, result) if draft.task is Task.OPTIMIZE else _failure(draft, result)
        )
        yield _entry(draft, evidence, result) if result and evidence else None


def save_timings(pool: Graders, op: Op) -> list[Timing]:
    """Time every speed mutant of an op on the GPU, and store the results beside its seed."""
    measured = (_measure(pool, draft) for draft in drafts_of(op, Task.OPTIMIZE))
    if timings := [timing for timing in measured if timing]:
        write_timings(op, timings)
    return timings


def _measure(pool: Graders, draft: Draft) -> Timing | None:
    """Time a draft on the GPU, if it is right."""
    speed = decided(pool.submit(draft.candidate).result()).verdict.speed
    return Timing.of(draft.op, draft.mutants[0].fault.name, draft.code, speed) if speed else None


def decided(result: Result) -> Result:
    if result.verdict.verdict is Outcome.ERROR:
        raise InternalError(result.verdict.message)
    return result


def _is_slow(timing: Timing | None) -> bool:
    return timing is not None and timing.ratio >= LEAST_SLOWDOWN


def _failure(draft: Draft, result: Result) -> Evidence | None:
    verdict: Verdict = result.verdict
    if not verdict.reason or not any(verdict.reason in mutant.fault.predicts for mutant in draft.mutants):
        return None
    return Evidence(verdict.reason, verdict.message, verdict.line, verdict.case, verdict.config, result.cases_passed)


def _slowness(pool: Graders, draft: Draft, result: Result) -> Evidence | None:
    if not result.verdict.correct:
        return None
    timing = _measure(pool, draft) if pool.has_gpu else find_timing(draft.op, draft.code)
    if not timing or not _is_slow(timing):
        return None
    message = f"it is right, but takes {timing.ratio:.1f}× the seed's time on the {timing.device}"
    where = f"{timing.device}, Triton {timing.triton}"
    return Evidence(
        Reason.TOO_SLOW, message, cases_passed=result.cases_passed, speed_ratio=timing.ratio, measured_on=where
    )


def new_entry(op: Op, source: str, result: Result, **fields: Any) -> Entry:
    """An entry with what follows from its op, its source and how that was graded."""
    return Entry(
        id=f"{op.name}-{hashlib.sha256(source.encode()).hexdigest()[:8]}",
        op=op.name,
        op_folder=None if op.built_in else str(op.folder),
        op_digest=op_digest(op),
        target=result.target,
        triton=metadata.version("triton"),
        digest=result.digest,
        source=source,
        variation=variation_of(op),
        **fields,
    )


def _entry(draft: Draft, evidence: Evidence, result: Result) -> Entry:
    changes = tuple(
        Change(mutant.fault.name, draft.line_of(mutant), mutant.diff, mutant.fault.sheet) for mutant in draft.mutants
    )
    return new_entry(
        draft.op,
        draft.candidate.source.decode(),
        result,
        task=draft.task,
        difficulty=_difficulty(changes, evidence),
        changes=changes,
        evidence=evidence,
        solution=header(draft.op, draft.task) + draft.op.source,
    )


def _difficulty(changes: tuple[Change, ...], evidence: Evidence) -> Difficulty:
    """One level up for each of: a symptom that points elsewhere, a fault that few cases expose, and a second fault."""
    points_at_it = any(change.line == evidence.line for change in changes)
    rare = evidence.cases_passed >= _RARE and evidence.reason not in (Reason.TOO_SLOW, Reason.RECOMPILES)
    return list(Difficulty)[min((not points_at_it) + rare + len(changes) - 1, 2)]
