"""Tests each mutant: the baseline first, then only the tests that launch the code that it changes."""

import contextlib
import hashlib
import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from triton_mutate.base.errors import UsageError
from triton_mutate.base.processes import usable_cores
from triton_mutate.capture import triton_api
from triton_mutate.grader.settings import Device
from triton_mutate.live.simulation import simulate
from triton_mutate.mutator.fault import Kind
from triton_mutate.mutator.faults import all_faults
from triton_mutate.mutator.suite import dependencies
from triton_mutate.mutator.suite.patching import real_path
from triton_mutate.mutator.suite.results import MutantResult, Status, open_journal, shard_suffix
from triton_mutate.mutator.suite.runner import Ending, Report, Run, SuiteJob
from triton_mutate.mutator.suite.scan import ScannedMutant
from triton_mutate.mutator.suite.session import BaselineError
from triton_mutate.mutator.suite.workers import Lost, Workers

_GPU_JOBS = 4
_STATUSES = {
    Ending.FAILED: Status.KILLED,
    Ending.CHECKED: Status.KILLED,  # even with the checks off: the access is so far out that a GPU would fault
    Ending.ENDLESS: Status.TIMEOUT,
    Ending.UNCOMPILED: Status.COMPILE_ERROR,
    Ending.UNSUPPORTED: Status.ERROR,
}
_BETWEEN_LAUNCHES = (Kind.UNWRITTEN_OUTPUT, Kind.AUTOTUNE_SIDE_EFFECT)  # these change what memory holds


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


def test_mutants(plan: Plan, report: Callable[[ScannedMutant, MutantResult], None]) -> None:
    """Call `report` as each mutant is decided. This takes over the process's torch and Triton for good."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # or asking would spoil the forks
    on_gpu = plan.device is not Device.CPU and torch.cuda.is_available()
    if plan.device is Device.CUDA and not on_gpu:
        raise UsageError("cannot use --device cuda: torch finds no GPU")
    torch.set_num_threads(1)  # a pool of threads does not survive a fork either
    threadpool_limits(1)
    live = None if on_gpu else simulate()
    if live:
        live.whole_storage = plan.whole_storage
    cores = usable_cores()
    (plan.out / "logs").mkdir(parents=True, exist_ok=True)
    log = plan.out / "logs" / f"pytest{shard_suffix(plan.shard)}.log"
    workers = Workers(
        plan.pytest_args, plan.sources, live, plan.jobs or (min(cores, _GPU_JOBS) if on_gpu else cores), log
    )
    with _output_to(log):
        workers.open(lambda: _Campaign(plan, workers, on_gpu, report).run())


@contextlib.contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """Send all that the tests print to a file."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    log.write_bytes(b"")
    try:
        with log.open("ab") as file:
            for descriptor in saved:
                os.dup2(file.fileno(), descriptor)
        yield
    finally:
        sys.stdout.flush()
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)


class _Campaign:
    def __init__(
        self, plan: Plan, workers: Workers, on_gpu: bool, report: Callable[[ScannedMutant, MutantResult], None]
    ) -> None:
        self._plan, self._workers, self._on_gpu, self._report = plan, workers, on_gpu, report
        self._journal = open_journal(plan.out)
        self._queue: deque[tuple[SuiteJob, float]] = deque()
        self._baseline: dict[str, Run] = {}
        self._launches: set[bytes] = set()
        self._first_failures: dict[str, Run] = {}
        self._context = ""

    def run(self) -> None:
        self._run_baseline()
        done = {kept.id: kept for kept in self._journal if self._plan.resume and kept.context == self._context}
        covering: dict[tuple[Path, range], list[str]] = {}
        for site in self._plan.sites:
            if (site.file, site.scope) not in covering:
                lines = {(real_path(site.file), line) for line in site.scope}
                runs = [run for run in self._baseline.values() if not lines.isdisjoint(run.lines)]
                covering[site.file, site.scope] = [run.test for run in sorted(runs, key=lambda run: run.seconds)]
            if site.id in done and done[site.id].status is not Status.ERROR:
                self._report(site, done[site.id])
            elif tests := covering[site.file, site.scope]:
                self._queue.append(self._timed(SuiteJob(tests, site)))
            else:
                self._settle(site, Status.NO_COVERAGE)
        for job, result in self._workers.run(self._queue):
            assert job.site
            self._judge(job, job.site, result)

    def _run_baseline(self) -> None:
        count = self._workers.count
        self._queue.extend((SuiteJob(slice(start, None, count)), math.inf) for start in range(count))
        reports = []
        for _, result in self._workers.run(self._queue):
            if isinstance(result, Lost):
                raise BaselineError(f"a test crashed its process, with no mutant; see {self._plan.out / 'logs'}")
            reports.append(result)
        runs = [run for report in reports for run in report.runs if run.ending is not Ending.SKIPPED]
        if failed := [run for run in runs if run.ending is not Ending.PASSED]:
            raise BaselineError(
                f"{len(failed)} of the tests fail with no mutant, such as {failed[0].test}:\n{failed[0].summary}"
            )
        self._baseline = {run.test: run for run in runs}
        self._launches = {launch for run in runs for launch in run.launches}
        self._context = self._digest_of_context(reports)
        self._workers.warm_up(reports)

    def _digest_of_context(self, reports: Sequence[Report]) -> str:
        """Of all that an outcome depends on, besides its mutant."""
        plan, read_files = self._plan, self._workers.read_files
        read_files.listening = False
        files = {
            *read_files.paths,
            *(file for report in reports for file in report.modules.values() if isinstance(file, str)),
            *map(real_path, plan.sources),
            *(file for run in self._baseline.values() for file, _ in run.lines),
        }
        tests = sorted((test, sorted(run.launches)) for test, run in self._baseline.items())
        settings = self._on_gpu, plan.whole_storage, plan.timeout, triton_api.VERSION, torch.__version__
        context = tests, list(plan.pytest_args), settings, dependencies.digest(files, plan.out)
        return hashlib.sha256(repr(context).encode()).hexdigest()[:16]

    def _timed(self, job: SuiteJob) -> tuple[SuiteJob, float]:
        assert not isinstance(job.tests, slice)
        usual = sum(self._baseline[test].seconds for test in job.tests)
        return job, self._plan.timeout or 5 * usual + (120 if self._on_gpu else 20)

    def _judge(self, job: SuiteJob, site: ScannedMutant, result: Report | Lost) -> None:
        first = self._first_failures.pop(site.id, None)
        if isinstance(result, Lost):
            if result.timed_out:
                return self._settle(site, Status.TIMEOUT)
            status = Status.KILLED if self._on_gpu else Status.ERROR
            return self._settle(site, status, Run("", summary="the tests' process died"))
        last, kind = result.runs[-1], all_faults()[site.fault].kind
        needs_dirt = last.ending is Ending.FAILED and kind is Kind.UNWRITTEN_OUTPUT and not self._on_gpu
        if job.checks and (last.ending is Ending.CHECKED or needs_dirt):
            # See whether the tests would have noticed on their own, with no checks and with fresh memory all zero.
            self._first_failures[site.id] = last
            assert not isinstance(job.tests, slice)
            self._queue.appendleft(self._timed(SuiteJob(job.tests[len(result.runs) - 1 :], site, checks=False)))
        elif last.ending in _STATUSES and not (first and last.ending in (Ending.UNCOMPILED, Ending.UNSUPPORTED)):
            self._settle(site, _STATUSES[last.ending], last)
        elif first:
            self._settle(site, Status.SIMULATOR_ONLY, first)
        else:
            same = all(
                run.launches <= self._launches and run.launches for run in result.runs if run.ending is Ending.PASSED
            )
            is_idle = same and (site.in_kernel or kind not in _BETWEEN_LAUNCHES)
            self._settle(site, Status.UNCHANGED if is_idle else Status.SURVIVED)

    def _settle(self, site: ScannedMutant, status: Status, run: Run | None = None) -> None:
        message = run.summary.encode(errors="replace").decode() if run else ""
        outcome = MutantResult(
            id=site.id, context=self._context, status=status, test=(run and run.test) or None, message=message
        )
        text = f"{site.file}:{site.line} {site.fault}: {status}\n\n{site.diff}\n\n{run.log if run else ''}\n"
        (self._plan.out / "logs" / f"{site.id}.log").write_text(text, encoding="utf-8", errors="replace")
        self._journal.append(outcome)
        self._report(site, outcome)
