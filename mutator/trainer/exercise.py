"""What a learner can do with one exercise, in the loop or outside it."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from triton_mutate.base.errors import UsageError
from triton_mutate.base.storage import write_atomically
from triton_mutate.grader.formats.candidate import of_exercise, read_source, solution_of
from triton_mutate.grader.formats.known_ops import op_of
from triton_mutate.grader.formats.manifest import Entry, find_entry
from triton_mutate.grader.formats.paths import EXERCISE_FILE
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.verdict import Outcome, Task, Verdict
from triton_mutate.mutator.exercises.solution import explained_solution, hints_of
from triton_mutate.mutator.trainer.mended import IsRight, mended_changes
from triton_mutate.mutator.trainer.progress import (
    Attempt,
    State,
    changing_progress,
    code_digest,
    read_progress,
    take_hint,
)
from triton_mutate.seeds import Op

NEAR_THE_SEED = 1.15


@dataclass(frozen=True)
class Hints:
    taken: list[str]
    total: int
    mended: int = 0  # how many of two faults are left out, since they are gone


@dataclass(frozen=True)
class Exercise:
    root: Path  # the folder with the manifest
    entry: Entry

    @classmethod
    def at(cls, path: Path) -> "Exercise":
        """An exercise by its file or its folder, or the current one of a course by the course's folder."""
        folder = path.parent if path.is_file() else path
        if entry := find_entry(folder.resolve()):
            return cls(folder.resolve().parent, entry)
        if (current := read_progress(folder).current) and (entry := find_entry(folder / current)):
            return cls(folder, entry)
        raise UsageError(
            f"{path} is no exercise with a manifest beside it, and no course that `mutate train` has started. "
            "A class's handout has no solution, and hints only if its instructor allows them"
        )

    @property
    def file(self) -> Path:
        return self.root / self.entry.id / EXERCISE_FILE

    @property
    def hints(self) -> list[str]:
        return hints_of(self.entry)

    def take_hint(self, is_right: IsRight) -> Hints:
        """One more than last time, with the earlier ones. None is about a fault that has been mended."""
        changes = self.entry.changes
        if len(changes) < 2:
            return Hints(take_hint(self.root, self.entry.id, self.hints), len(self.hints))
        source = read_source(self.file).decode("utf-8-sig", "replace") if self.file.exists() else self.entry.source
        mended = mended_changes(self.entry, source, is_right)
        left = [number for number in range(len(changes)) if number not in mended]
        with changing_progress(self.root) as progress:
            work = progress.on(self.entry.id)
            about = progress.hinted.setdefault(self.entry.id, [number % len(changes) for number in range(work.hints)])
            unfinished = [number for number in left if about.count(number) < len(changes[number].hints)]
            about += [min(unfinished, key=about.count)] if unfinished else []
            work.hints = len(about)
        taken = [changes[number].hints[about[:at].count(number)] for at, number in enumerate(about) if number in left]
        return Hints(taken, sum(len(changes[number].hints) for number in left), len(mended))

    def is_right(self, grader: Grader, source: str) -> bool:
        return grader.grade(of_exercise(source.encode(), self.entry, self.root), timed=False).verdict.correct

    @property
    def solution(self) -> str:
        """The original fault and its sheet, as Markdown."""
        if not self.entry.solution:
            which = "a port" if self.entry.task is Task.PORT else "an op with no kernel.py"
            raise UsageError(f"{which} has no stored solution")
        return explained_solution(self.entry, self._op)

    @property
    def solved_source(self) -> str:
        return solution_of(self.entry, self._op) if self._op else self.entry.solution

    @property
    def _op(self) -> Op | None:
        """None for an own op that is not here or not trusted. The stored solution is then all that is known."""
        try:
            return op_of(self.entry, self.root)
        except UsageError:
            return None

    def is_estimated_done(self, grader: Grader, verdict: Verdict) -> bool:
        """Whether a repair's estimate is near the seed's, and nearer to that than to the untouched exercise's."""
        is_open = verdict.verdict is Outcome.UNVERIFIED and verdict.correct and self.entry.task is Task.OPTIMIZE
        if not (is_open and verdict.estimate) or verdict.untouched or verdict.estimate.ratio > NEAR_THE_SEED:
            return False
        untouched = of_exercise(self.entry.source.encode(), self.entry, self.root)
        before, ratio = grader.grade(untouched).verdict.estimate, verdict.estimate.ratio
        return before is not None and abs(ratio - 1) < abs(ratio - before.ratio)

    def note(self, source: bytes, verdict: Verdict, is_estimated_done: bool = False) -> int | None:
        """Save an attempt. If it repeats one that failed, return that one's number."""
        digest = code_digest(source)
        with changing_progress(self.root) as progress:
            work = progress.on(self.entry.id)
            if verdict.verdict is Outcome.PASS:
                work.state, work.estimated = State.PASSED, False
            elif is_estimated_done and work.state is not State.PASSED:
                work.state, work.estimated = State.PASSED, True
            if verdict.verdict is not Outcome.FAIL or digest == code_digest(self.entry.source.encode()):
                return None
            earlier = [attempt.digest for attempt in work.failed]
            if digest not in earlier:
                work.failed.append(
                    Attempt(digest, str(verdict.reason), verdict.message, source.decode(errors="replace"))
                )
        return earlier.index(digest) + 1 if digest in earlier else None

    def reset(self) -> Path | None:
        """Restore the untouched file. Returns where the learner's version was kept, if it differed."""
        copy, original = None, self.entry.source.encode()
        if self.file.exists() and (theirs := self.file.read_bytes()) != original:
            names = (self.file.with_name(f"fix.{number}.py") for number in itertools.count(1))
            copy = next(name for name in names if not name.exists())
            write_atomically(copy, theirs)
        self.file.parent.mkdir(exist_ok=True)
        write_atomically(self.file, original)
        with changing_progress(self.root) as progress:
            work = progress.on(self.entry.id)
            work.state, work.estimated = State.OPEN, False
        return copy
