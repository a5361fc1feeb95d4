"""Runs one input with every check on, and goes on past the faults, so that one bug does not hide the next."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from triton_mutate.live.accepting import Baseline
from triton_mutate.live.account import ReportedFault
from triton_mutate.live.simulation import Live
from triton_mutate.mutator.check.failures import LAUNCH_ERROR
from triton_mutate.mutator.check.findings import Place, Symptom
from triton_mutate.mutator.check.trail import Trail
from triton_mutate.mutator.check.tuners import Tuners
from triton_mutate.mutator.harness.runs import LaunchLog, real_path
from triton_mutate.mutator.probes.execution import TooSlow, cpu_limit
from triton_mutate.mutator.probes.recording import Library
from triton_mutate.mutator.probes.watching import Sighting, watching
from triton_mutate.simulator.observer import Observer


class AllBut(Baseline):
    """Accepts every fault but those at one place."""

    def __init__(self, symptom: Symptom | None = None) -> None:
        self.growing, self._symptom = True, symptom

    def __contains__(self, fault: ReportedFault) -> bool:
        return not self._symptom or self._symptom.key != (fault.kind, real_path(fault.file or ""), fault.line)


@dataclass
class Observed:
    trail: Trail
    sighting: Sighting = field(default_factory=Sighting)
    faults: list[Symptom] = field(default_factory=list)
    is_tuned: bool = False  # some kernel had a choice of configs
    is_late: bool = False


@dataclass
class Bench:
    live: Live
    log: LaunchLog
    library: Library
    tuners: Tuners
    assumptions: Sequence[str]
    seconds: float  # for one input

    @contextlib.contextmanager
    def observing(
        self, config: int = 0, *observers: Observer, limit: float | None = None, trials: bool = False
    ) -> Iterator[Observed]:
        live, seen = self.live, Observed(Trail(self.library.files))
        live.account.faults.clear()
        self.tuners.choose(config, trials)
        try:
            with cpu_limit(limit or self.seconds), watching(self.log, seen.trail, *observers) as seen.sighting:
                yield seen
        except TooSlow:
            seen.is_late = True
        seen.is_tuned = bool(live.chooser.chosen)
        under = "; ".join(", ".join(map("=".join, chosen.settings)) for chosen in live.chooser.chosen)
        note = f" This is under an autotune config that a GPU may pick: {under}." * bool(config and under)
        for fault in live.account.faults.values():
            if (file := real_path(fault.file or "")) in self.library.files:
                place = Place(fault.kernel, file, fault.line or 0)
                seen.faults.append(Symptom(fault.kind, place, fault.message + note, is_fault=True))


def launch_error(error: BaseException | None, place: Place | None) -> Iterator[Symptom]:
    """The driver's refusal is not the code's."""
    if place and isinstance(error, RuntimeError) and str(error).startswith(LAUNCH_ERROR):
        yield Symptom("launch_error", place, str(error))
