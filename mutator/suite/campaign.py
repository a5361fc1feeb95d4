"""One run of `mutate test`: the baseline, each mutant's status, the killing inputs and the tests for them."""

import hashlib
import math
import os
import random
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from triton_mutate.base.errors import UsageError
from triton_mutate.base.processes import usable_cores
from triton_mutate.base.storage import write_atomically
from triton_mutate.capture import triton_api
from triton_mutate.grader.settings import Device
from triton_mutate.live.simulation import simulate
from triton_mutate.mutator.harness.runs import Run, real_path
from triton_mutate.mutator.harness.session import BaselineError, output_to, prepare_for_forks
from triton_mutate.mutator.harness.workers import Context, Task, Workers, imported_copy
from triton_mutate.mutator.probes.recording import Library
from triton_mutate.mutator.suite import dependencies
from triton_mutate.mutator.suite.baseline import Baseline, run_baseline
from triton_mutate.mutator.suite.candidates import Candidates
from triton_mutate.mutator.suite.judging import Judge
from triton_mutate.mutator.suite.patching import PATCHER, Mutation
from triton_mutate.mutator.suite.results import (
    UNEXERCISED,
    MutantResult,
    Status,
    Tested,
    Witness,
    open_journal,
    shard_suffix,
)
from triton_mutate.mutator.suite.scan import ScannedMutant
from triton_mutate.mutator.suite.witnesses import WitnessSearch
from triton_mutate.mutator.suite.written_tests import written_tests
from triton_mutate.mutator.syntax.equivalence import Prover

_GPU_JOBS = 4
_FIRST_SAMPLE = 8
_SHARE_FOR_MUTANTS = 0.8  # of a budget. The rest is for killing inputs
_SILENCE_SECONDS = 180


@dataclass(frozen=True)
class Plan:
    sites: Sequence[ScannedMutant]
    sources: Mapping[Path, str]
    pytest_args: Sequence[str]
    out: Path
    device: Device = Device.AUTO
    jobs: int | None = None
    timeout: float | None = None  # for each mutant; by default five times the baseline, and some to spare
    resume: bool = False
    whole_storage: bool = False
    shard: str | None = None
    screening: bool = True
    budget: float | None = None  # seconds, within which a random sample of the mutants is tested
    tries: int = 0  # how many inputs to try on each missed mutant
    assumptions: Sequence[str] = ()  # that those must meet
    test_file: Path | None = None  # to write


@dataclass
class Summary:
    tested: list[Tested] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # the tests that do not pass with no mutant, and why
    notes: list[str] = field(default_factory=list)
    written: dict[str, str] = field(default_factory=dict)  # the test for each killing input


def test_mutants(plan: Plan, report: Callable[[Tested], None], advance: Callable[[float], None]) -> Summary:
    """Call `report` as each mutant is done with. This takes over the process's torch and Triton for good."""
    started = time.monotonic()
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # or asking would spoil the forks
    if plan.device is Device.CUDA and plan.test_file:
        raise UsageError("--write-tests searches on the simulator; leave out --device cuda")
    on_gpu = plan.device is not Device.CPU and not plan.test_file and torch.cuda.is_available()
    if plan.device is Device.CUDA and not on_gpu:
        raise UsageError("cannot use --device cuda: torch finds no GPU")
    prepare_for_forks()
    dependencies.read_files()
    if live := None if on_gpu else simulate():
        live.whole_storage = plan.whole_storage
    cores = usable_cores()
    log = plan.out / "logs" / f"pytest{shard_suffix(plan.shard)}.log"
    workers = Workers(plan.pytest_args, live, plan.jobs or (min(cores, _GPU_JOBS) if on_gpu else cores), log)
    campaign = _Campaign(plan, workers, report, advance, started)
    with output_to(log):
        workers.open(campaign.run)
    return campaign.summary


class _Campaign:
    def __init__(
        self,
        plan: Plan,
        workers: Workers,
        report: Callable[[Tested], None],
        advance: Callable[[float], None],
        started: float,
    ) -> None:
        self.summary = Summary()
        self._plan, self._workers, self._report, self._advance, self._started = plan, workers, report, advance, started
        self._journal = open_journal(plan.out)
        self._missed: dict[Mutation, Tested] = {}
        self._provers: dict[Path, Prover] = {}
        self._baseline, self._context = Baseline(), ""

    def run(self) -> None:
        plan, runner = self._plan, self._workers.runner
        if runner and plan.test_file:  # it is written afresh, so what it kills must still count as missed
            file = plan.test_file.resolve()
            runner.items = {test: item for test, item in runner.items.items() if item.path.resolve() != file}
        self._baseline = baseline = run_baseline(self._workers)
        self.summary.left_out = baseline.left_out
        paths = {file: self._imported_path(file) for file in plan.sources}
        self._context = self._digest_of_context()
        if self._workers.live:
            PATCHER.index(list(paths.values()))
        self._test([Mutation(site, paths[site.file], plan.sources[site.file]) for site in plan.sites])
        if self._workers.live and plan.tries:
            self._search(Library(list(paths.values())))
        elif plan.tries and self._missed:
            self.summary.notes.append("Killing inputs are searched for on the simulator: add --device cpu.")
        if plan.test_file:
            self._write_tests(plan.test_file)
        for tested in self._missed.values():
            self._done(tested)

    def _imported_path(self, file: Path) -> str:
        if not (copy := imported_copy(file, self._baseline.imports)):
            return real_path(file)
        if Path(copy).read_bytes() != file.read_bytes():
            raise BaselineError(
                f"the tests import {copy}, which is another version of {file}. Install the package with "
                "`pip install -e`, or put its folder first on PYTHONPATH"
            )
        self.summary.notes.append(f"The tests import {copy} in place of {file}. It is the same, and was mutated.")
        return copy

    def _digest_of_context(self) -> str:
        """Of all that an outcome depends on, besides its mutant."""
        plan, baseline, read_files = self._plan, self._baseline, dependencies.read_files()
        read_files.listening = False
        files = {
            *read_files.paths,
            *baseline.read,
            *(file for imports in baseline.imports for file in imports.modules.values()),
            *map(real_path, plan.sources),
            *(file for run in baseline.runs.values() for file, _ in run.lines),
        }
        tests = sorted((test, sorted(run.launches)) for test, run in baseline.runs.items())
        settings = not self._workers.live, plan.whole_storage, plan.timeout, triton_api.VERSION, torch.__version__
        context = tests, list(plan.pytest_args), settings, dependencies.digest(files, plan.out)
        return hashlib.sha256(repr(context).encode()).hexdigest()[:16]

    def _seconds_left(self, share: float = 1) -> float:
        return self._started + share * (self._plan.budget or math.inf) - time.monotonic()

    def _test(self, mutations: list[Mutation]) -> None:
        """Within a budget, each batch is tested whole, so that the quick mutants are no likelier to count."""
        plan, began, count = self._plan, time.monotonic(), 0
        kept = {row.id: row for row in self._journal if plan.resume and row.context == self._context}
        judge = Judge(self._workers, self._baseline, plan.timeout, plan.screening, self._settle)
        size = len(mutations)
        if plan.budget:
            random.Random(0).shuffle(mutations)
            size = _FIRST_SAMPLE
        while batch := mutations[count : count + size]:
            undecided = []
            for mutation in batch:
                if (result := kept.get(mutation.site.id)) and result.status is not Status.ERROR:
                    self._take(mutation, result)
                elif self._is_equivalent(mutation):
                    self._settle(mutation, Status.EQUIVALENT, None, False)
                else:
                    undecided.append(mutation)
            judge.decide(undecided)
            count += len(batch)
            affordable = self._seconds_left(_SHARE_FOR_MUTANTS) * count / (time.monotonic() - began + 1e-9)
            size = max(int(min(affordable, 4 * count)), 0)

    def _is_equivalent(self, mutation: Mutation) -> bool:
        if (file := mutation.site.file) not in self._provers:
            self._provers[file] = Prover(mutation.original, partial(PATCHER.helper_source, mutation.path))
        return self._provers[file].proves_equivalent(mutation.site.edits)

    def _settle(self, mutation: Mutation, status: Status, run: Run | None, differs: bool) -> None:
        site = mutation.site
        message = run.summary if run else UNEXERCISED * (status is Status.SURVIVED and not differs)
        result = MutantResult(
            id=site.id, context=self._context, status=status, test=(run and run.test) or None, message=message
        )
        text = f"{site.file}:{site.line} {site.fault}: {status}\n\n{site.diff}\n\n{run.log or message if run else ''}\n"
        (self._plan.out / "logs" / f"{site.id}.log").write_text(text, encoding="utf-8", errors="replace")
        self._journal.append(result)
        self._take(mutation, result)

    def _take(self, mutation: Mutation, result: MutantResult) -> None:
        tested = Tested(mutation.site, result)
        if result.status is Status.SURVIVED:
            self._missed[mutation] = replace(tested, facts=self._baseline.facts.about(mutation.path, mutation.site))
        else:
            self._done(tested)
        self._advance((len(self.summary.tested) + len(self._missed)) / len(self._plan.sites))

    def _done(self, tested: Tested) -> None:
        self.summary.tested.append(tested)
        self._report(tested)

    def _search(self, library: Library) -> None:
        files: dict[str, list[Mutation]] = defaultdict(list)
        for mutation in sorted(
            self._missed, key=lambda mutation: (mutation.path, mutation.site.start, mutation.site.id)
        ):
            files[mutation.path].append(mutation)
        by_id = {mutation.site.id: mutation for mutation in self._missed}

        def search(mutations: list[Mutation], context: Context) -> None:
            lines = {line for mutation in mutations for line in mutation.lines}
            candidates = Candidates(context.runner, self._baseline, library, self._plan.assumptions, lines)
            has_time = lambda: self._seconds_left() > 0  # noqa: E731
            WitnessSearch(mutations, context, candidates, self._plan.tries, has_time).run(bool(self._plan.test_file))

        def on_note(note: tuple[str, Witness] | str | None) -> None:
            if isinstance(note, str):
                self.summary.notes.append(note)
            elif note:
                self._missed[by_id[note[0]]] = replace(self._missed[by_id[note[0]]], witness=note[1])

        def on_end(path: str, lost: object) -> None:
            if lost:
                self.summary.notes.append(
                    f"The search for killing inputs in {path} ended early; see {self._plan.out}/logs."
                )

        for path, mutations in files.items():
            work, end = partial(search, mutations), partial(on_end, path)
            self._workers.submit(Task(work, end, _SILENCE_SECONDS, on_note, may_fail=True))
        self._workers.finish()

    def _write_tests(self, file: Path) -> None:
        found = [(tested.site, tested.witness) for tested in self._missed.values() if tested.witness]
        text, names = written_tests(found, file)
        if not names:
            return self.summary.notes.append(f"There is no test to write, so {file} was left as it is.")
        write_atomically(file, text.encode(errors="replace"))
        self.summary.written = names

        def on_end(failures: Any) -> None:
            if failures != []:
                why = failures[0] if isinstance(failures, list) else "pytest cannot import it"
                self.summary.notes.append(
                    f"WARNING: {file} does not pass where it is ({why}). If your tests use fixtures from a "
                    "conftest.py, write it beside them."
                )

        self._workers.submit(Task(_failures, on_end, 600, prepare=partial(_only, file.resolve())))
        self._workers.finish()


def _only(file: Path, log: object) -> list[str]:
    return [str(file)]


def _failures(context: Context) -> list[str]:
    runs = (step() for step in context.runner.steps(list(context.runner.items)))
    return [f"{run.test}: {run.summary.splitlines()[0]}" for run in runs if run.has_failed]
