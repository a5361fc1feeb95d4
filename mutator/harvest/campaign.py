"""One run of `mutate harvest`. Each test function is explored in a fork of its own, and then each kernel is vetted."""

import hashlib
import itertools
import math
import os
import resource
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from triton_mutate.base import debug_log
from triton_mutate.base.errors import UsageError
from triton_mutate.base.processes import own_memory, usable_cores
from triton_mutate.capture.target import Target
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.live.simulation import simulate
from triton_mutate.mutator.harness.forks import Lost
from triton_mutate.mutator.harness.session import output_to, prepare_for_forks
from triton_mutate.mutator.harness.workers import Context, Imports, Task, Workers
from triton_mutate.mutator.harvest.context import project_of
from triton_mutate.mutator.harvest.exploration import Exploration
from triton_mutate.mutator.harvest.sightings import VERSION, Known, Run, Sightings, key_of
from triton_mutate.mutator.harvest.vetting import LeftOut, vet
from triton_mutate.mutator.harvest.watching import Harvester
from triton_mutate.mutator.probes.parameters import by_function
from triton_mutate.mutator.probes.recording import Library
from triton_mutate.seeds.harvested.folder import KERNEL, Origin, folder_name, is_harvested, write_folder
from triton_mutate.seeds.harvested.statement import describe_origin

SECONDS_FOR_A_FUNCTION = 10
_MORE_MEMORY = 6 * 2**30
_SILENCE_SECONDS = 1800
_STATE = ".harvest"  # within the folder of ops


@dataclass(frozen=True)
class HarvestPlan:
    sources: Mapping[Path, str]
    pytest_args: Sequence[str]
    out: Path
    script: Path | None = None
    library: str | None = None  # its name; by default that of its package
    seconds: float = SECONDS_FOR_A_FUNCTION  # of CPU time
    budget: float | None = None  # CPU seconds, after which no more test functions are begun
    jobs: int | None = None
    target: Target | None = None
    trusted: bool = False  # compile the kernels with no sandbox
    keeps_sightings: bool = False  # so that a later run of the same tests need not run them again

    @property
    def digest(self) -> str:
        script = self.script and self.script.read_bytes()
        parts = sorted(self.sources.items()), list(self.pytest_args), script, self.seconds, self.target, Path.cwd()
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Outcome:
    """What became of one kernel."""

    kernel: str
    file: str
    line: int | None
    op: Path | None = None
    reason: str | None = None  # why it was left out
    is_clean: bool = True  # it had a launch that the simulator found nothing wrong with
    is_new: bool = True  # or else its op was there already, and was left alone


_Pending = tuple[Known, Origin, Outcome]


@dataclass
class Harvest:
    outcomes: list[Outcome] = field(default_factory=list)
    idle: dict[str, str] = field(default_factory=dict)  # the tests that showed nothing, with why
    waiting: list[str] = field(default_factory=list)  # the tests for which no time was left


def harvest(plan: HarvestPlan, advance: Callable[[float], None]) -> Harvest:
    """This takes over the process's torch and Triton for good. Raises `BaselineError` if pytest has no test."""
    sightings = Sightings(plan.out / _STATE / plan.digest)
    prepare_for_forks()
    live = simulate(plan.target)
    live.whole_storage, live.compiler.on_disk = True, True
    log = plan.out / _STATE / "harvest.log"
    workers = Workers(plan.pytest_args, live, plan.jobs or usable_cores(), log)
    campaign = _Campaign(plan, workers, sightings, advance)
    with output_to(log):
        if plan.script:
            campaign.explore()
        else:
            workers.open(campaign.explore, with_spares=False)
        campaign.make_ops()
    if not plan.keeps_sightings and not campaign.harvest.waiting:
        shutil.rmtree(sightings.folder)
    return campaign.harvest


class _Campaign:
    def __init__(
        self, plan: HarvestPlan, workers: Workers, sightings: Sightings, advance: Callable[[float], None]
    ) -> None:
        self.harvest = Harvest()
        self._plan, self._workers, self._sightings, self._advance = plan, workers, sightings, advance
        self._library = Library([str(file) for file in plan.sources])
        self._project = cache(project_of)
        self._cases: Mapping[str, Sequence[str]] = {}  # by test function

    def explore(self) -> None:
        runner = self._workers.runner
        functions = by_function(list(runner.items)) if runner else {str(self._plan.script): []}
        self.harvest.idle |= runner.uncollected if runner else {}
        self._cases = functions
        by_file = itertools.groupby(functions, lambda name: name.partition("::")[0])
        in_turn = (name for row in itertools.zip_longest(*([*names] for _, names in by_file)) for name in row)
        self.harvest.waiting = [name for name in in_turn if name and name not in self._sightings.problems]
        for _ in range(self._workers.count):
            self._begin_next()
        self._workers.finish()
        self.harvest.idle |= {name: why for name, why in self._sightings.problems.items() if why}

    def _begin_next(self) -> None:
        """The files take turns, so that a small budget still reaches most kernels."""
        if self.harvest.waiting and sum(os.times()[:4]) < (self._plan.budget or math.inf):
            name = self.harvest.waiting.pop(0)
            work = partial(self._explore, name, self._cases[name])
            self._workers.submit(Task(work, partial(self._on_end, name), _SILENCE_SECONDS, may_fail=True))

    def _explore(self, name: str, cases: Sequence[str], context: Context) -> tuple[Run, Imports]:
        live, log = self._workers.live, self._workers.launch_log
        assert live
        _, hard = resource.getrlimit(resource.RLIMIT_AS)
        if hard == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_AS, (own_memory()[0] + _MORE_MEMORY, hard))
        harvester = Harvester(live, self._library, self._sightings, name)
        log.carry_out = harvester.carry_out
        exploration = Exploration(harvester, self._library, log, self._plan.seconds)
        if self._plan.script:
            exploration.of_script(self._plan.script)
        else:
            exploration.of_tests(context.runner, cases)
        return harvester.run, replace(Imports.so_far(live), compiled={})

    def _on_end(self, name: str, result: tuple[Run, Imports] | Lost) -> None:
        if isinstance(result, Lost):
            why = "it hung" if result.timed_out else f"its process ended early; see {_STATE}/harvest.log"
            self._sightings.add(Run(VERSION, name, problem=why))
        else:
            self._sightings.add(result[0])
            if self._workers.live and self._workers.runner:
                result[1].repeat(self._workers.live)
        self._advance(0.6 * min(len(self._sightings.problems) / len(self._cases), 1))
        self._begin_next()

    def make_ops(self) -> None:
        """Each fork has a grader of its own, and takes an equal share."""
        outcomes, pending = self.harvest.outcomes, list[_Pending]()
        kernels = sorted(
            self._sightings.kernels.values(), key=lambda known: (known.kernel.file, known.kernel.line, known.kernel.key)
        )
        taken: set[Path] = set()
        for known in kernels:
            outcome = Outcome(known.kernel.name, known.kernel.file, known.kernel.line)
            if known.fault or not known.sightings:
                outcomes.append(replace(outcome, **self._why_unusable(known)))
                continue
            origin = self._project(known.kernel.file).origin_of(known.kernel, self._plan.library)
            taken.add(folder := self._folder_for(known, origin, taken))
            if folder.exists():
                outcomes.append(replace(outcome, op=folder, is_new=False))
            else:
                pending.append((known, origin, replace(outcome, op=folder)))
        named = {known.kernel.name for known in kernels}
        for identity, why in self._sightings.unsaved.items():
            file, _, name = identity.rpartition(":")
            outcomes += [Outcome(name, file, None, reason=why)] * (name not in named)
        total = len(outcomes) + len(pending)

        def on_note(share: list[_Pending], outcome: Outcome) -> None:
            del share[0]
            outcomes.append(outcome)
            self._advance(0.6 + 0.4 * len(outcomes) / total)

        def on_end(share: list[_Pending], result: object) -> None:
            if share:
                on_note(share, replace(share[0][2], op=None, reason="vetting it ended the process, or hung"))
                submit(share)

        def submit(share: list[_Pending]) -> None:
            callbacks = partial(on_end, share), _SILENCE_SECONDS, partial(on_note, share)
            self._workers.submit(Task(partial(self._vet, share), *callbacks))

        count = min(self._workers.count, -(-len(pending) // 8))
        for first in range(count):
            submit(pending[first::count])
        self._workers.finish()
        outcomes.sort(key=lambda outcome: (outcome.file, outcome.line or 0, outcome.kernel))

    def _why_unusable(self, known: Known) -> dict[str, Any]:
        if known.fault:
            return {"reason": f"it faults on the library's own input: {known.fault}", "is_clean": False}
        unsaved = self._sightings.unsaved.items()
        why = next((why for identity, why in unsaved if identity.endswith(f":{known.kernel.name}")), None)
        return {"reason": why} if why else {"reason": "it faults on every input that was tried", "is_clean": False}

    def _folder_for(self, known: Known, origin: Origin, taken: set[Path]) -> Path:
        """Named after the kernel. If another kernel has that name, a digest follows it."""
        plain = self._plan.out / folder_name(origin.library, known.kernel.name)
        is_own = (
            is_harvested(plain) and key_of(_without_heading((plain / KERNEL).read_text("utf-8"))) == known.kernel.key
        )
        if plain not in taken and (is_own or not plain.exists()):
            return plain
        return plain.with_name(f"{plain.name}_{known.kernel.key[:6]}")

    def _vet(self, share: list[_Pending], context: Context) -> None:
        with Grader(Settings(Device.CPU, self._plan.target, trusted=self._plan.trusted)) as grader:
            for known, origin, outcome in share:
                source = f"# {describe_origin(origin)}\n{known.kernel.source}"
                try:
                    record = vet(known, origin, source, self._sightings.read, grader)
                    values = self._sightings.values_of([*record.launches, record.timing])
                    assert outcome.op
                    write_folder(outcome.op, source, record, values, self._project(known.kernel.file).licence)
                except (LeftOut, UsageError) as why:
                    outcome = replace(outcome, op=None, reason=str(why))
                except OSError:
                    raise
                except Exception as error:  # one kernel must not cost all the others
                    said = f"triton-mutate failed on it: {type(error).__name__}: {error}; {debug_log.keep(error)}"
                    outcome = replace(outcome, op=None, reason=said)
                grader.tidy()
                context.note(outcome)


def _without_heading(source: str) -> str:
    return source.partition("\n")[2]
