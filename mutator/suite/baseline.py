"""The tests as they are: which pass, what each launches, and so which of them can judge a mutant.

Each file of tests runs in a process of its own, so what a fixture or a cache holds is the same for any number of jobs.
"""

import gc
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

from triton_mutate.capture.triton_api.tuners import forget_arguments
from triton_mutate.mutator.harness.forks import Lost
from triton_mutate.mutator.harness.runs import Ending, Line, Run
from triton_mutate.mutator.harness.session import BaselineError
from triton_mutate.mutator.harness.workers import Context, Imports, Task, Workers
from triton_mutate.mutator.suite.dependencies import read_files
from triton_mutate.mutator.suite.facts import Facts


@dataclass(frozen=True)
class TestOrder:
    """The tests of one process that bear on a mutant."""

    covering: tuple[str, ...]  # they launch its code
    following: tuple[str, ...]  # they may look at what those computed
    as_collected: tuple[str, ...]  # every test of the process, for when they pass only in that order

    @property
    def tests(self) -> tuple[str, ...]:
        return self.covering + self.following


@dataclass
class _Part:
    runs: list[Run]
    at_import: Run
    uncollected: dict[str, str]
    imports: Imports
    facts: Facts
    read: set[str]


@dataclass
class Baseline:
    groups: list[list[Run]] = field(default_factory=list)  # the tests that pass, by process
    left_out: dict[str, str] = field(default_factory=dict)  # the tests that do not, and why
    at_import: set[Line] = field(default_factory=set)
    facts: Facts = field(default_factory=Facts)
    imports: list[Imports] = field(default_factory=list)
    read: set[str] = field(default_factory=set)

    @property
    def runs(self) -> dict[str, Run]:
        return {run.test: run for group in self.groups for run in group}

    def orders(self, lines: Collection[Line]) -> list[TestOrder]:
        """For a mutant of these lines. The cheapest comes first, and so does the cheapest case of each function."""
        found = []
        for group in self.groups:
            if covering := [run for run in group if not run.lines.isdisjoint(lines)]:
                places = {name: place for place, name in enumerate(dict.fromkeys(map(function_of, group)))}
                covering.sort(key=lambda run: (places[function_of(run)], run.work))
                names, shares = tuple(run.test for run in covering), any(run.shares for run in covering)
                following = (run.test for run in group if run.test not in names and (shares or not run.launches))
                order = TestOrder(names, tuple(following), tuple(run.test for run in group))
                found.append((covering[0].work, order))
        return [order for _, order in sorted(found, key=lambda pair: (pair[0], pair[1].covering))]


def function_of(run: Run) -> str:
    return run.test.partition("[")[0]


def run_baseline(workers: Workers) -> Baseline:
    """Raises `BaselineError` if no test passes."""
    baseline = Baseline()

    def submit(tests: Sequence[str] | None, left_out: frozenset[str] = frozenset()) -> None:
        started: list[str] = []

        def end(part: _Part | Lost) -> None:
            if isinstance(part, Lost):
                if not started:
                    raise BaselineError("the tests' process died before its first test")
                failed = {started[-1]: "it ended its process"}
            else:
                failed = {run.test: run.summary for run in part.runs if run.has_failed}
            baseline.left_out |= failed
            if failed:  # they may have filled a cache or a fixture for the others
                submit(tests, left_out.union(failed))
            elif not isinstance(part, Lost):
                _take(baseline, part)

        workers.submit(Task(partial(_run_part, tests, left_out), end, on_note=started.append))

    for tests in _files(workers):
        submit(tests)
    workers.finish()
    baseline.groups.sort(key=lambda group: group[0].test)
    if not baseline.groups:
        said = "".join(f"\n{test}: {why}" for test, why in sorted(baseline.left_out.items())[:1])
        raise BaselineError(f"no test passes with no mutant{said}")
    if workers.live:
        for imports in baseline.imports:
            imports.repeat(workers.live)
        baseline.at_import |= workers.launch_log.at_import.lines
    return baseline


def _files(workers: Workers) -> Iterator[Sequence[str] | None]:
    """On a GPU, a process is too dear to have one for each file, and None stands for all the tests."""
    files: dict[Path, list[str]] = defaultdict(list)
    for test, item in workers.runner.items.items() if workers.runner else ():
        files[item.path].append(test)
    yield from files.values() if workers.runner else [None]


def _take(baseline: Baseline, part: _Part) -> None:
    if passed := [run for run in part.runs if run.ending is Ending.PASSED]:
        baseline.groups.append(passed)
    baseline.left_out |= part.uncollected
    baseline.at_import |= part.at_import.lines
    baseline.facts.add(part.facts)
    baseline.imports.append(part.imports)
    baseline.read |= part.read


def _run_part(tests: Sequence[str] | None, left_out: frozenset[str], context: Context) -> _Part:
    runner, facts, runs = context.runner, Facts(), []
    log = runner.log
    log.carry_out, context.is_spoiled = facts.carry_out, True
    chosen = [test for test in tests or runner.items if test not in left_out]
    for test, step in zip(chosen, runner.steps(chosen), strict=True):
        context.note(test)
        gc.freeze()  # so that only what this test leaves behind is looked through
        runs.append(run := step())
        forget_arguments(log.live.chooser.tuners if log.live else ())
        if run.launches and not run.shares:
            gc.collect()
            run.shares = any(issubclass(type(thing), torch.Tensor) for thing in gc.get_objects())
    read = {path for path in read_files().paths if not path.startswith(os.environ["PYTEST_DEBUG_TEMPROOT"])}
    return _Part(runs, log.at_import, dict(runner.uncollected), Imports.so_far(log.live), facts, read)
