"""What a run checked, found and left out."""

import hashlib
import os
from collections.abc import Collection, Iterator
from typing import Literal

import msgspec

_MOST_LISTED = 10


class ReportedFault(msgspec.Struct):
    """A fault, in words, at its place in the user's code."""

    kind: str
    kernel: str
    file: str | None
    line: int | None
    code: str  # the text of that line
    message: str
    accepted: Literal["comment", "baseline"] | None = None
    reproducer: str | None = None

    @property
    def key(self) -> str:
        """The same wherever one fault recurs."""
        return hashlib.sha256(ascii((self.kind, self.kernel, self.file, self.line)).encode()).hexdigest()

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file else f"`{self.kernel}`"


class Account(msgspec.Struct):
    launches: int = 0  # the program's own, which ran to their end or to a fault
    kernels: set[str] = set()
    configs: set[str] = set()  # of the autotuners that have several
    faults: dict[str, ReportedFault] = {}
    gaps: dict[str, int] = {}  # what was not simulated, and how often
    idle_tests: list[str] = []  # they passed, and launched nothing
    skipped_tests: int = 0  # because of a gap

    def note_gap(self, what: str, times: int = 1) -> None:
        self.gaps[what] = self.gaps.get(what, 0) + times

    def note_fault(self, fault: ReportedFault) -> None:
        known = self.faults.get(fault.key)
        if known is None or (known.accepted and not fault.accepted):
            self.faults[fault.key] = fault

    def add(self, other: "Account") -> None:
        self.launches += other.launches
        self.kernels |= other.kernels
        self.configs |= other.configs
        self.idle_tests += other.idle_tests
        self.skipped_tests += other.skipped_tests
        for fault in other.faults.values():
            self.note_fault(fault)
        for what, times in other.gaps.items():
            self.note_gap(what, times)

    def lines(self, target: str, checks: bool = True, in_full: bool = False) -> Iterator[str]:
        """The closing words of a run. Unless `in_full`, long lists are cut short."""
        if not self.launches:
            yield "NOTHING WAS CHECKED: no Triton kernel ran on the simulator."
        else:
            configs = f", under {_count(len(self.configs), 'autotune config')}" * bool(self.configs)
            work = f"{_count(self.launches, 'launch')} of {_count(len(self.kernels), 'kernel')}{configs}, for {target}."
            yield f"Checked {work}" if checks else f"NOTHING WAS CHECKED: with the checks off, ran {work}"
        faults = sorted(self.faults.values(), key=lambda fault: (fault.file or "", fault.line or 0, fault.kind))
        lists = {
            "Findings": [_brief(fault) for fault in faults if not fault.accepted],
            "Accepted findings": [f"{_brief(fault)} (by {fault.accepted})" for fault in faults if fault.accepted],
            "Not simulated": [what + f" ({times} times)" * (times > 1) for what, times in sorted(self.gaps.items())],
            "Tests that passed and launched nothing": sorted(self.idle_tests),
        }
        for heading, items in lists.items():
            yield from _listed(heading, items, len(items) if in_full else _MOST_LISTED)
        if self.skipped_tests:
            yield f"Skipped {_count(self.skipped_tests, 'test')} that could not be simulated."


def _brief(fault: ReportedFault) -> str:
    return f"{fault.place.removeprefix(os.getcwd() + os.sep)}: {fault.kind} in `{fault.kernel}`"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def _listed(heading: str, items: Collection[str], most: int) -> Iterator[str]:
    if items:
        yield f"{heading}: {len(items):,}"
        yield from (f"  {item}" for item in list(items)[:most])
        if len(items) > most:
            yield f"  and {len(items) - most:,} more"
