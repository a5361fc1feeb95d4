"""Takes mutants through the tests that bear on them, one process of tests after another, to a status."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch

from triton_mutate.mutator.fault import Kind
from triton_mutate.mutator.faults import all_faults
from triton_mutate.mutator.harness.forks import Lost
from triton_mutate.mutator.harness.runs import Ending, LaunchLog, Run
from triton_mutate.mutator.harness.workers import Context, Task, Workers
from triton_mutate.mutator.suite.baseline import Baseline, TestOrder
from triton_mutate.mutator.suite.patching import PATCHER, Mutation, import_mutated
from triton_mutate.mutator.suite.results import Status
from triton_mutate.mutator.suite.screening import (
    Attempt,
    Decision,
    Entrant,
    Leader,
    Outcome,
    cannot_apply,
    outcome_of_lost,
    run_mutant,
    watch_mutant,
)

_STATUSES = {
    Ending.FAILED: Status.KILLED,
    Ending.CHECKED: Status.KILLED,  # even with the checks off: the access is so far out that a GPU would fault
    Ending.ENDLESS: Status.TIMEOUT,
    Ending.UNCOMPILED: Status.COMPILE_ERROR,
    Ending.UNSUPPORTED: Status.ERROR,
    Ending.DIED: Status.ERROR,
}
_FEWEST_IN_A_TASK = 6  # each task runs the tests once more
_FORK_SECONDS = 0.1  # about what it costs to fork, and to end the fork


@dataclass(eq=False)
class _Progress:
    entrant: Entrant
    orders: list[TestOrder]  # still to pass
    is_at_import: bool
    as_collected: bool = False  # its tests pass in no other order


class Judge:
    """`settle` gets each mutant's status, the run that decided it, and whether any launch differed."""

    def __init__(
        self,
        workers: Workers,
        baseline: Baseline,
        timeout: float | None,
        screening: bool,
        settle: Callable[[Mutation, Status, Run | None, bool], None],
    ) -> None:
        self._workers, self._baseline, self._timeout, self._settle = workers, baseline, timeout, settle
        self._on_gpu, self._screening, self._runs = not workers.live, screening, baseline.runs
        self._known = frozenset(launch for run in self._runs.values() for launch in run.launches)

    def decide(self, mutations: Sequence[Mutation]) -> None:
        baseline, started = self._baseline, []
        orders = {lines: baseline.orders(lines) for lines in {mutation.lines for mutation in mutations}}
        everything = [TestOrder((), tests, tests) for tests in (tuple(run.test for run in g) for g in baseline.groups)]
        for mutation in mutations:
            is_at_import = not baseline.at_import.isdisjoint(mutation.lines)
            entrant = Entrant(mutation, self._screening and mutation.is_within_kernel)
            if left := everything if is_at_import else orders[mutation.lines]:
                started.append(_Progress(entrant, list(left), is_at_import))
            else:
                self._settle(mutation, Status.NO_COVERAGE, None, False)
        self._dispatch(started)
        self._workers.finish()

    def _seconds(self, tests: Sequence[str]) -> float:
        return self._timeout or 5 * sum(self._runs[test].seconds for test in tests) + (120 if self._on_gpu else 20)

    def _dispatch(self, mutants: Sequence[_Progress]) -> None:
        groups: dict[TestOrder, list[_Progress]] = defaultdict(list)
        for mutant in mutants:
            if self._on_gpu or mutant.is_at_import or mutant.as_collected:
                self._submit_alone(mutant)
            else:
                groups[mutant.orders[0]].append(mutant)
        for order, group in groups.items():
            count = min(self._workers.count, math.ceil(len(group) / _FEWEST_IN_A_TASK))
            for first in range(count):
                self._submit_led(order, group[first::count])

    def _submit_led(self, order: TestOrder, mutants: Sequence[_Progress]) -> None:
        seconds, undecided, again = self._seconds(order.tests), dict(enumerate(mutants)), list[_Progress]()
        attempted: list[int | None] = [None]

        def lead(context: Context) -> bool:
            runner, entrants = context.runner, [mutant.entrant for mutant in mutants]
            steps = runner.steps(order.tests)
            leader = Leader(entrants, steps, len(order.covering), runner.log, context.note, seconds, self._known)
            if not order.following and not any(self._runs[test].shares for test in order.covering):
                later = enumerate(order.covering[1:])
                leader.rejoining = {index for index, test in later if self._runs[test].seconds > _FORK_SECONDS}
            return leader.lead()

        def on_note(note: Attempt | Decision) -> None:
            if isinstance(note, Attempt):
                attempted[0] = note.entrant
            elif self._advance(mutant := undecided.pop(note.entrant), note.outcome):
                again.append(mutant)

        def on_end(has_passed: bool | Lost) -> None:
            for number, mutant in undecided.items():
                mutant.as_collected = has_passed is False or attempted[0] is None
                mutant.entrant.is_screened &= number != attempted[0]  # it took the leader with it
            self._dispatch([*again, *undecided.values()])

        self._workers.submit(Task(lead, on_end, seconds + self._seconds(order.tests) + 30, on_note))

    def _submit_alone(self, mutant: _Progress) -> None:
        order, entrant = mutant.orders[0], mutant.entrant
        tests = order.as_collected if mutant.as_collected else order.tests

        def on_end(result: Outcome | Lost | _Doubt | None) -> None:
            if isinstance(result, _Doubt):
                mutant.as_collected |= result.of_order
                return self._submit_alone(mutant)
            if isinstance(result, Lost):
                result = outcome_of_lost(result)
            if self._advance(mutant, result or Outcome(Run("", Ending.FAILED, summary="the tests cannot be imported"))):
                self._dispatch([mutant])

        if mutant.is_at_import:
            prepare = partial(_prepare_import, entrant, self._workers.arguments)
            work = partial(_run_imported, entrant, tests)
            self._workers.submit(Task(work, on_end, self._seconds(tests) + 120, prepare=prepare))
        else:
            launches = sum(len(self._runs[test].launches) for test in tests)
            alone = partial(_run_alone, entrant, tests, self._known, launches, mutant.as_collected)
            self._workers.submit(Task(alone, on_end, self._seconds(tests)))

    def _advance(self, mutant: _Progress, outcome: Outcome | None) -> bool:
        """Take in how it fared on its next tests. True if it has more to go through."""
        entrant = mutant.entrant
        if outcome is None:
            entrant.is_screened = False
            return True
        failure, fault = outcome.failure, outcome.fault
        entrant.outcome = Outcome(None, fault, outcome.differs or entrant.outcome.differs)
        is_about_memory = all_faults()[entrant.mutation.site.fault].kind is Kind.UNWRITTEN_OUTPUT and not self._on_gpu
        if failure and failure.ending is Ending.FAILED and is_about_memory and not entrant.clean_memory:
            # See whether the tests would have noticed by themselves, with fresh memory all zero.
            entrant.outcome.fault, entrant.clean_memory, entrant.is_screened = fault or failure, True, False
            return True
        if failure and not (fault and failure.ending in (Ending.UNCOMPILED, Ending.UNSUPPORTED)):
            is_killed = self._on_gpu and failure.ending is Ending.DIED
            self._settle(entrant.mutation, Status.KILLED if is_killed else _STATUSES[failure.ending], failure, True)
            return False
        del mutant.orders[0]
        if failure or not mutant.orders:
            status = Status.SIMULATOR_ONLY if fault else Status.SURVIVED
            self._settle(entrant.mutation, status, fault, entrant.outcome.differs)
            return False
        return True


@dataclass(frozen=True)
class _Doubt:
    """The result may be owed to an earlier mutant in the same process, or to the order of the tests."""

    of_order: bool = False


def _prepare_import(entrant: Entrant, arguments: Sequence[str], log: LaunchLog) -> list[str]:
    watch_mutant(entrant, log)
    return import_mutated(entrant.mutation, arguments)


def _run_imported(entrant: Entrant, tests: Sequence[str], context: Context) -> Outcome:
    runner = context.runner
    if not runner.items.keys() >= set(tests):
        why = next(iter(runner.uncollected.values()), "the tests cannot be imported")
        return replace(entrant.outcome, failure=Run("", Ending.FAILED, summary=why))
    return run_mutant(entrant, runner.steps(tests), runner.log, frozenset())[0]


def _run_alone(
    entrant: Entrant, tests: Sequence[str], known: frozenset[bytes], launches: int, is_final: bool, context: Context
) -> Outcome | _Doubt:
    runner, runs = context.runner, list[Run]()
    steps = [partial(_noted, step, runs) for step in runner.steps(tests)]
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(PATCHER.applied(entrant.mutation))
        except Exception as error:
            context.is_spoiled = True
            return cannot_apply(error)
        outcome = run_mutant(entrant, steps, runner.log, known)[0]
        if runner.log.live:
            return outcome
        runner.tear_down()
    # A stray store may have killed the context, or spoiled a tensor that later tests share.
    try:
        torch.cuda.synchronize()
    except Exception as error:
        context.is_spoiled = True
        is_known = outcome.failure and outcome.failure.ending is Ending.FAILED
        return outcome if is_known else Outcome(Run(runs[-1].test, Ending.FAILED, summary=str(error)))
    if outcome.failure and outcome.failure.ending is Ending.FAILED:
        context.is_spoiled = runner.run(outcome.failure.test).has_failed
        return _Doubt(not context.is_used) if context.is_spoiled and (context.is_used or not is_final) else outcome
    # Fewer launches mean that a cache has answered with what an earlier mutant computed.
    context.is_spoiled = context.is_used and not outcome.failure and sum(len(run.launches) for run in runs) < launches
    return _Doubt() if context.is_spoiled else outcome


def _noted(step: Callable[[], Run], runs: list[Run]) -> Run:
    runs.append(step())
    return runs[-1]
