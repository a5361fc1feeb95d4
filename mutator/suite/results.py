"""What became of each mutant, the score, and the journal that lets a run resume."""

import contextlib
import enum
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from triton_mutate.base.outputs import begins_with, check_output
from triton_mutate.base.storage import Journal
from triton_mutate.mutator.suite.scan import ScannedMutant

if TYPE_CHECKING:
    from triton_mutate.mutator.probes.execution import Difference
    from triton_mutate.mutator.probes.source import Snippet

VERSION = 2
UNEXERCISED = "your inputs never exercise this: no launch differs"


class Status(enum.StrEnum):
    KILLED = "killed"
    SIMULATOR_ONLY = "simulator_only"  # only the simulator's checks caught it; on a GPU the tests may pass
    TIMEOUT = "timeout"
    SURVIVED = "survived"
    NO_COVERAGE = "no_coverage"  # no test launches the kernel
    # The rest are left out of the score.
    EQUIVALENT = "equivalent"  # proved to be the same for every input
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
class Witness:
    """A killing input."""

    input: str
    effect: str  # what the mutant does on it
    judge: str  # "test", the user's own; "original", whose result is pinned; "simulator"; or "analysis", with no run
    snippet: "Snippet | None" = None
    pin: "Difference | None" = None

    def to_json(self) -> dict[str, str]:
        return {"input": self.input, "effect": self.effect, "judge": self.judge}


@dataclass(frozen=True)
class Tested:
    """A mutant, and all that is known of it."""

    site: ScannedMutant
    result: MutantResult
    witness: Witness | None = None
    facts: tuple[str, ...] = ()  # what never varied about its code while the tests ran

    @property
    def status(self) -> Status:
        return self.result.status

    def to_json(self) -> dict[str, object]:
        result, witness = self.result, self.witness and self.witness.to_json()
        row = {"status": result.status, "test": result.test, "message": result.message}
        return self.site.to_json() | row | {"witness": witness, "facts": list(self.facts)}


@dataclass(frozen=True)
class Score:
    counts: Counter[Status]
    population: int = 0  # how many mutants these are a random sample of

    @classmethod
    def of(cls, mutants: Iterable[Tested], population: int = 0) -> "Score":
        return cls(Counter(mutant.status for mutant in mutants), population)

    @property
    def is_sample(self) -> bool:
        return self.population > self.counts.total()

    @property
    def interval(self) -> tuple[float, float]:
        """Of the whole score, with 95% confidence: Wilson's, narrowed by the share of the mutants that was tested."""
        if not self.is_sample or not self.scored:
            return (0, 100) if self.is_sample else (self.percent, self.percent)
        spread = 1.96**2 / self.scored * (self.population - self.counts.total()) / (self.population - 1)
        share = self.caught / self.scored
        centre, half = share + spread / 2, math.sqrt(spread * share * (1 - share) + spread**2 / 4)
        return 100 * max(centre - half, 0) / (1 + spread), 100 * (centre + half) / (1 + spread)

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
        if self.is_sample:
            low, high = self.interval
            text += f"; from a sample of {self.counts.total()} of {self.population} mutants, so ±"
            text += (
                f"{max(self.percent - low, high - self.percent):.1f} ({low:.1f}% to {high:.1f}%, with 95% confidence)"
            )
        return text


def open_journal(folder: Path) -> Journal[MutantResult]:
    return Journal(folder / "outcomes.jsonl", MutantResult, VERSION, _migrate)


def _migrate(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"status": Status.SURVIVED, "message": UNEXERCISED} if row["status"] == "unchanged" else row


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
