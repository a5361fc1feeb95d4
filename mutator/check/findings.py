"""What `mutate check` finds, and in which order it is told."""

import linecache
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from triton_mutate.live.account import Account, ReportedFault
from triton_mutate.mutator.probes.overflow import Overflow

# How much less likely each is to be a bug that does harm, on the scale of an input's strangeness.
_DOUBT = {"undefined_lane": 3.0, "nan": 0.5, "race": 1.0, "gradient": 1.0, "timeout": 1.0, "launch_error": 1.0}


@dataclass(frozen=True)
class Place:
    kernel: str
    file: str
    line: int


@dataclass(frozen=True)
class Symptom:
    """What went wrong on one input."""

    reason: str
    place: Place
    message: str
    doubt: float = 0.0  # that it is a bug, beyond the usual for its reason
    lines: tuple[str, ...] = ()  # that show it, if running the input is not enough
    is_fault: bool = False  # the simulator stops at it

    @property
    def key(self) -> tuple[str, str, int]:
        return self.reason, self.place.file, self.place.line

    def as_fault(self) -> ReportedFault:
        place = self.place
        code = linecache.getline(place.file, place.line).strip()
        return ReportedFault(self.reason, place.kernel, place.file, place.line, code, self.message)


@dataclass(frozen=True)
class Finding:
    symptom: Symptom
    input: str
    strangeness: float  # 0 if the code surely means to take the input
    repro: str  # the path of a script
    launch: str | None = None  # and of one that replays only the launch
    accepted: str | None = None

    @property
    def rank(self) -> float:
        return self.strangeness + rank_of(self.symptom)

    @property
    def ordinariness(self) -> str:
        return "ordinary" if self.strangeness < 1.5 else "unusual" if self.strangeness < 3 else "strange"

    def to_json(self) -> dict[str, object]:
        symptom, place = self.symptom, self.symptom.place
        where = {"file": relative(place.file), "line": place.line, "kernel": place.kernel}
        what = {"reason": symptom.reason, "message": symptom.message, "input": self.input}
        return where | what | {"ordinariness": self.ordinariness, "repro": self.repro, "launch": self.launch}


def rank_of(symptom: Symptom) -> float:
    return symptom.doubt + _DOUBT.get(symptom.reason, 0)


def relative(file: str) -> str:
    return file.removeprefix(os.path.realpath(".") + os.sep)


@dataclass
class Checked:
    """All that a run has come to."""

    by_key: dict[tuple[str, str, int], Finding] = field(default_factory=dict)
    overflows: dict[str, Overflow | None] = field(default_factory=dict)
    account: Account = field(default_factory=Account)
    inputs: int = 0  # that ran to a result
    refused: int = 0
    seconds: float = 0.0  # of CPU time
    left_out: dict[str, str] = field(default_factory=dict)  # tests that could not be varied, and why
    cut_short: list[str] = field(default_factory=list)  # those that had inputs left when their time was up
    unlaunched: list[str] = field(default_factory=list)  # kernels

    def add(self, finding: Finding) -> None:
        known = self.by_key.get(finding.symptom.key)
        if not known or (finding.rank, finding.input) < (known.rank, known.input):
            self.by_key[finding.symptom.key] = finding

    @property
    def findings(self) -> list[Finding]:
        return ranked(finding for finding in self.by_key.values() if not finding.accepted)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """The most ordinary first. More in one file are often the same bug, so they come after the rest."""
    seen, keys = Counter[str](), {}
    for finding in sorted(findings, key=lambda finding: (finding.rank, finding.symptom.key)):
        keys[finding] = finding.rank + min(seen[finding.symptom.place.file], 2)
        seen[finding.symptom.place.file] += 1
    return sorted(keys, key=keys.__getitem__)
