"""Runs tests once for many mutants, and forks for a mutant only at the first launch whose memory it changes.

The leader runs the tests with no mutant. At each launch it also runs every mutant of that kernel, on a copy of the
memory. One that leaves the same bits needs nothing more. For one that does not, a fork takes the mutant's memory and
goes on with the tests from that very point, so whatever fixture or cache made the launch now holds the mutant's result.
A fork's failure counts once the leader has passed the same tests. A fork that passes a test which leaves nothing behind
may hand its mutant back, to be screened in the next.
"""

import contextlib
import threading
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from triton_mutate.live.launch import LiveLaunch
from triton_mutate.live.reporting import located, report_fault
from triton_mutate.mutator.harness.forks import Fork, Lost, fork
from triton_mutate.mutator.harness.runner import Step
from triton_mutate.mutator.harness.runs import Ending, LaunchLog, Run, lines_of
from triton_mutate.mutator.suite.patching import PATCHER, Mutation
from triton_mutate.simulator.faults import FaultKind, KernelFault
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.kernel import Executable, load_executable


@dataclass
class Outcome:
    """How a mutant fared on some tests."""

    failure: Run | None = None  # the first test that did not pass
    fault: Run | None = None  # the first that a check stopped. It went on with the checks off, and so did the rest
    differs: bool = False  # some launch was not as it is without the mutant


@dataclass(eq=False)
class Entrant:
    """A mutant that is yet to be decided."""

    mutation: Mutation
    is_screened: bool  # or it is patched in before the first test
    outcome: Outcome = field(default_factory=Outcome)  # on the tests so far
    clean_memory: bool = False  # `torch.empty` holds zeros


@dataclass(frozen=True)
class Attempt:
    """A note that the leader is about to spend time on a mutant. None once it is back at the tests."""

    entrant: int | None


@dataclass(frozen=True)
class Decision:
    entrant: int
    outcome: Outcome | None  # None if it has to be run unscreened


def run_past_fault(launch: LiveLaunch, options: RunOptions, outcome: Outcome, test: str) -> None:
    """Note the first fault, and go on as a GPU most likely would, to see whether the tests notice by themselves."""
    __tracebackhide__ = True
    if outcome.fault or not options.checks:
        return launch.run(replace(options, checks=False))
    before = launch.with_copies(launch.written)
    try:
        launch.run(options)
    except KernelFault as fault:
        if fault.finding.kind is FaultKind.TIMEOUT:
            raise
        report = report_fault(fault, launch.name)
        outcome.fault = Run(test, Ending.CHECKED, summary=located(fault, f"{report.kind}: {report.message}"))
        _copy_memory(before, launch)
        launch.run(replace(options, checks=False))


def _copy_memory(source: LiveLaunch, target: LiveLaunch) -> None:
    for buffer, content in source.memory.items():
        if content is not target.memory[buffer]:
            target.memory[buffer][:] = content


def watch_mutant(entrant: Entrant, log: LaunchLog) -> None:
    log.carry_out = lambda launch, options: run_past_fault(launch, options, entrant.outcome, log.run.test)
    if log.live:
        log.live.checks = not entrant.clean_memory


def run_mutant(entrant: Entrant, steps: Sequence[Step], log: LaunchLog, known: frozenset[bytes]) -> tuple[Outcome, int]:
    """With a mutant that is patched in. Also returns the index of the last step that ran."""
    outcome = entrant.outcome
    watch_mutant(entrant, log)
    for index, step in enumerate(steps):
        run = step()
        outcome.differs |= not known.issuperset(run.launches)
        if run.has_failed:
            outcome.failure = run
            return outcome, index
    return outcome, -1


def cannot_apply(error: Exception) -> Outcome:
    return Outcome(Run("", Ending.UNSUPPORTED, summary=f"cannot apply the mutant: {error}"))


def outcome_of_lost(lost: Lost) -> Outcome:
    if lost.timed_out:
        return Outcome(Run("", Ending.ENDLESS))
    return Outcome(Run("", Ending.DIED, summary="the tests' process died"))


@dataclass
class Leader:
    entrants: Sequence[Entrant]
    steps: Sequence[Step]
    covering: int  # how many of the first steps launch the mutants' code
    log: LaunchLog
    note: Callable[[Attempt | Decision], None]
    seconds: float  # for each fork
    known: frozenset[bytes] = frozenset()  # the launches that there are with no mutant
    compiled: dict[tuple[Mutation, str], Executable | Exception] = field(default_factory=dict)
    rejoining: Container[int] = ()  # the steps after which a fork hands its mutant back

    def __post_init__(self) -> None:
        self._pending = dict(enumerate(self.entrants))
        self._held: list[tuple[int, Decision]] = []  # each with the step that the leader must pass first
        self._fork: tuple[Fork, int] | None = None  # in a fork, with the number of its mutant
        self._ahead: set[int] = set()  # the mutants whose forks have passed the step that is under way

    def lead(self) -> bool:
        """Note a decision for each entrant. False if a step fails with no mutant, which leaves some undecided."""
        for number, entrant in list(self._pending.items()):
            if not entrant.is_screened and self._split(number):
                self._run_patched(entrant)
        self.log.carry_out = self._carry_out
        for index, step in enumerate(self.steps):
            if not self._fork and not self._held and (not self._pending or index >= self.covering):
                break
            run = step()
            if self._fork and run.has_failed:
                self._finish_fork(run, index)
            elif run.has_failed:
                return False
            elif self._fork and index in self.rejoining:
                self._finish_fork(None, index)
            self._release(index)
            self._ahead.clear()
        if self._fork:
            self._finish_fork(None, -1)
        for number, entrant in self._pending.items():
            self.note(Decision(number, entrant.outcome))
        return True

    def _release(self, passed: int) -> None:
        for needed, decision in self._held:
            if needed <= passed:
                self.note(decision)
        self._held = [(needed, decision) for needed, decision in self._held if needed > passed]

    def _split(self, number: int) -> bool:
        """True in the fork that goes on as this mutant. The leader waits for it."""
        self.note(Attempt(None))
        if (child := fork()).pid == 0:
            self._fork, self._held = (child, number), []
            return True
        result = child.result(self.seconds)
        outcome, step = (outcome_of_lost(result), -1) if isinstance(result, Lost) else result
        self.note(Attempt(None))
        if step >= 0 and not outcome.failure:
            self._pending[number].outcome = outcome
            self._ahead.add(number)
        else:
            del self._pending[number]
            self._held.append((step, Decision(number, outcome)))
            self._release(-1)
        return False

    def _run_patched(self, entrant: Entrant) -> None:
        assert self._fork
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(PATCHER.applied(entrant.mutation))
            except Exception as error:
                self._fork[0].finish((cannot_apply(error), -1))
            self._fork[0].finish(run_mutant(entrant, self.steps, self.log, self.known))

    def _finish_fork(self, failure: Run | None, index: int) -> None:
        assert self._fork
        child, number = self._fork
        child.finish((replace(self.entrants[number].outcome, failure=failure, differs=True), index))

    def _carry_out(self, launch: LiveLaunch, options: RunOptions) -> None:
        __tracebackhide__ = True
        lines = lines_of(launch.kernel.ir)
        if self._fork:
            return self._run_as(self._fork[1], launch, options)
        affected = [number for number, entrant in self._pending.items() if not lines.isdisjoint(entrant.mutation.lines)]
        affected = [number for number in affected if number not in self._ahead]
        before = launch.with_copies(launch.written if affected else ())
        launch.run(options)
        for number in affected:
            if self._screen(number, before, launch, options):
                return
        if affected:
            self.note(Attempt(None))

    def _screen(self, number: int, before: LiveLaunch, after: LiveLaunch, options: RunOptions) -> bool:
        """True in the mutant's fork, where `after` has become what the mutant made of it."""
        __tracebackhide__ = True
        self.note(Attempt(number))
        compiled, error = self._compile(number, before), None
        mutated = before
        if isinstance(compiled, Executable):
            if compiled.module.fingerprint == before.executable.module.fingerprint:
                return False
            mutated = replace(before, executable=compiled)
        # An autotuner's trial of a repeatable launch was skipped, and other threads do not live on in a fork.
        if mutated.is_repeatable < before.is_repeatable or threading.current_thread() is not threading.main_thread():
            del self._pending[number]
            self.note(Decision(number, None))
            return False
        mutated = replace(mutated, executable=before.executable).with_copies(mutated.written | before.written)
        try:
            self._run_as(number, mutated, options)
        except Exception as raised:
            error = raised
        is_same = not error and all(
            content is after.memory[buffer] or np.array_equal(content, after.memory[buffer])
            for buffer, content in mutated.memory.items()
        )
        if is_same or not self._split(number):
            return False
        _copy_memory(mutated, after)
        if error:
            raise error
        return True

    def _run_as(self, number: int, launch: LiveLaunch, options: RunOptions) -> None:
        __tracebackhide__ = True
        entrant = self.entrants[number]
        if lines_of(launch.kernel.ir).isdisjoint(entrant.mutation.lines):
            return run_past_fault(launch, options, entrant.outcome, self.log.run.test)
        if isinstance(compiled := self._compile(number, launch), Exception):
            raise compiled
        with PATCHER.shown(entrant.mutation):  # for the lines in messages, and the comments that accept faults
            run_past_fault(replace(launch, executable=compiled), options, entrant.outcome, self.log.run.test)

    def _compile(self, number: int, launch: LiveLaunch) -> Executable | Exception:
        assert self.log.live
        if (key := (self.entrants[number].mutation, launch.kernel.key)) not in self.compiled:
            try:
                with PATCHER.in_source(key[0]):
                    self.compiled[key] = load_executable(self.log.live.front_end.lower_again(launch.kernel))
            except Exception as error:
                self.compiled[key] = error
        return self.compiled[key]
