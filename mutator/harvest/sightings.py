"""The launches that were seen, kept on disk until their kernels have become ops. A harvest resumes from these."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from triton_mutate.base.storage import Journal
from triton_mutate.seeds.harvested.folder import FixedLaunch

VERSION = 1
ZEROS = "zeros"  # the name of some values that are always there


class Kernel(msgspec.Struct, frozen=True):
    """One kernel of the library."""

    name: str
    source: str  # standalone
    file: str
    line: int
    purpose: str
    caller: str

    @property
    def key(self) -> str:
        return key_of(self.source)


class Sighting(msgspec.Struct, frozen=True):
    """A clean launch that showed something new."""

    kernel: str  # its key
    launch: FixedLaunch
    traits: frozenset[str]
    work: int
    doubt: float  # 0 if the library's own test made this very launch, and more the further we strayed from that


class Run(msgspec.Struct):
    """What one test function, or the script, has shown."""

    version: int
    name: str
    kernels: list[Kernel] = []
    sightings: list[Sighting] = []
    first_seen: dict[str, FixedLaunch] = {}  # by kernel, at the test's own sizes
    faults: dict[str, str] = {}  # by kernel, on the test's own input
    unsaved: dict[str, str] = {}  # why a kernel, named as in a report, could not be kept
    problem: str | None = None  # why it showed nothing


@dataclass
class Known:
    """All that is known of one kernel."""

    kernel: Kernel
    sightings: list[Sighting] = field(default_factory=list)
    traits: set[str] = field(default_factory=set)
    first_seen: FixedLaunch | None = None
    fault: str | None = None


def key_of(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:16]


class Sightings:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "values").mkdir(parents=True, exist_ok=True)
        self.store({ZEROS: bytes(8)})
        self.kernels: dict[str, Known] = {}
        self.problems: dict[str, str | None] = {}  # by the name of each run that is done
        self.unsaved: dict[str, str] = {}
        self._journal = Journal(folder / "runs.jsonl", Run, VERSION)
        for run in self._journal:
            self.take_in(run)

    def add(self, run: Run) -> None:
        self._journal.append(run)
        self.take_in(run)

    def take_in(self, run: Run) -> None:
        self.problems[run.name] = run.problem
        self.unsaved |= run.unsaved
        for kernel in run.kernels:
            self.kernels.setdefault(kernel.key, Known(kernel))
        for sighting in run.sightings:
            self.kernels[sighting.kernel].sightings.append(sighting)
            self.kernels[sighting.kernel].traits |= sighting.traits
        for key, launch in run.first_seen.items():
            self.kernels[key].first_seen = self.kernels[key].first_seen or launch
        for key, fault in run.faults.items():
            self.kernels[key].fault = self.kernels[key].fault or fault

    def store(self, values: Mapping[str, bytes]) -> None:
        for name, content in values.items():
            if not (file := self.folder / "values" / name).exists():
                (partial := file.with_suffix(f".{os.getpid()}")).write_bytes(content)
                partial.replace(file)

    def read(self, name: str) -> bytes:
        return (self.folder / "values" / name).read_bytes()

    def values_of(self, launches: Iterable[FixedLaunch]) -> dict[str, bytes]:
        names = {buffer.values for launch in launches for buffer in launch.buffers}
        return {name: self.read(name) for name in names if name}
