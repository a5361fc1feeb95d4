"""What became of each mutant, the score, and the journal that lets a run resume."""

import contextlib
import enum
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from triton_mutate.base.outputs import begins_with, check_output
from triton_mutate.base.storage import Journal

VERSION = 1


class Status(enum.StrEnum):
    KILLED = "killed"
    SIMULATOR_ONLY = "simulator_only"  # only the simulator's checks caught it; on a GPU the tests may pass
    TIMEOUT = "timeout"
    SURVIVED = "survived"
    NO_COVERAGE = "no_coverage"  # no test launches the kernel
    # The rest are left out of the score.
    UNCHANGED = "unchanged"  # every launch was the same as without it
    COMPILE_ERROR = "compile_error"
    ERROR = "error"


class MutantResult(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    id: str  # of the mutant
    context: str  # a digest of the sources, the tests and the options that it holds for
    status: Status
    test: str | None = None  # the one that caught it
    message: str = ""


@dataclass(frozen=True)
class Score:
    counts: Counter[Status]

    @classmethod
    def of(cls, outcomes: Iterable[MutantResult]) -> "Score":
        return cls(Counter(outcome.status for outcome in outcomes))

    @property
    def caught(self) -> int:
        return self.counts[Status.KILLED] + self.counts[Status.SIMULATOR_ONLY] + self.counts[Status.TIMEOUT]

    @property
    def scored(self) -> int:
        return self.caught + self.counts[Status.SURVIVED] + self.counts[Status.NO_COVERAGE]

    @property
    def percent(self) -> float:
        return 100 * self.caught / max(self.scored, 1)

    def __str__(self) -> str:
        text = f"{self.percent:.1f}% ({self.caught} of {self.scored} caught)"
        if extra := self.counts[Status.SIMULATOR_ONLY]:
            text += f"; {100 * (self.caught - extra) / self.scored:.1f}% without the simulator's checks"
        return text


def open_journal(folder: Path) -> Journal[MutantResult]:
    return Journal(folder / "outcomes.jsonl", MutantResult, VERSION)


def prepare_folder(out: Path) -> None:
    """Make the folder for a run's files. One that is there may hold files of those names only from an earlier run."""
    with contextlib.suppress(FileExistsError):
        out.mkdir(parents=True)
        (out / ".gitignore").write_text("*\n")
    journal = open_journal(out).path
    check_output(journal, "a file of outcomes", begins_with(r'\{\s*"version":\s*\d+,\s*"id":\s*"[^"]*",\s*"context":'))
    if (out / "logs").is_dir():
        is_ours = journal.exists() or ((out / ".gitignore").is_file() and (out / ".gitignore").read_text() == "*\n")
        check_output(out / "logs" / "pytest.log", "a log", lambda log: is_ours)
    journal.touch()


def shard_suffix(shard: str | None) -> str:
    """What the names of a shard's files get, such as ".0of4"."""
    return "." + shard.replace("/", "of") if shard else ""
