"""Searches for killing inputs: small ones on which the original is clean and a missed mutant differs."""

import ast
import gc
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from triton_mutate.mutator.fault import Kind
from triton_mutate.mutator.faults import all_faults
from triton_mutate.mutator.harness.forks import Lost, in_fork
from triton_mutate.mutator.harness.runs import Ending, Line, Run
from triton_mutate.mutator.harness.workers import Context
from triton_mutate.mutator.probes.overflow import Overflow
from triton_mutate.mutator.suite.candidates import Candidate, Candidates, Subject
from triton_mutate.mutator.suite.patching import PATCHER, Mutation
from triton_mutate.mutator.suite.results import Witness
from triton_mutate.mutator.suite.screening import Attempt, Decision, Entrant, Leader, Outcome

_FORK_SECONDS = 60
_SUBJECTS_FOR_OVERFLOW = 2


@dataclass
class WitnessSearch:
    """For the missed mutants of one file. Each witness is noted as it is found, and a later one replaces it."""

    mutations: Sequence[Mutation]
    context: Context
    candidates: Candidates
    tries: int  # for each mutant
    has_time: Callable[[], bool]
    _kills: dict[Candidate, dict[Mutation, Witness]] = field(default_factory=lambda: defaultdict(dict))
    _faulty: dict[Mutation, Candidate] = field(default_factory=dict)  # the first input on which the original faults
    _compiled: dict[Any, Any] = field(default_factory=dict)
    _overflows: dict[Subject, dict[str, Overflow | None]] = field(default_factory=dict)

    def run(self, fewest: bool) -> None:
        queues = {mutation: self._queue(mutation) for mutation in self.mutations}
        for _ in range(self.tries):
            groups: dict[Candidate, list[Mutation]] = defaultdict(list)
            for mutation, queue in queues.items():
                if candidate := next(queue, None):
                    groups[candidate].append(mutation)
            for candidate, group in groups.items():
                for mutation in self._try(candidate, group):
                    del queues[mutation]
                    self.context.note((mutation.site.id, self._kills[candidate][mutation]))
        for mutation in list(queues):
            if all_faults()[mutation.site.fault].kind is Kind.INT32_OVERFLOW and (witness := self._overflow(mutation)):
                self.context.note((mutation.site.id, witness))
                del queues[mutation]
        if faulty := next((self._faulty[mutation] for mutation in queues if mutation in self._faulty), None):
            self.context.note(
                f"The original fails on {faulty.input}, so no input of that kind could kill a mutant. "
                f"`mutate check` gives a reproducer.\n  {faulty.fault.splitlines()[0]}"
            )
        if fewest:
            self._use_fewer()

    def _queue(self, mutation: Mutation) -> Iterator[Candidate]:
        branch = _branch_around(mutation)
        for candidate in self.candidates.suited_to(all_faults()[mutation.site.fault].kind, mutation.lines):
            if not self.has_time():
                return
            self.context.note(None)
            if (original := candidate.original) and not original.lines.isdisjoint(branch):
                yield candidate
            elif candidate.fault and candidate.is_test:  # how the sizes of a call are related is a guess
                self._faulty.setdefault(mutation, candidate)

    def _try(self, candidate: Candidate, mutations: Sequence[Mutation]) -> list[Mutation]:
        """Those that it kills."""
        outcomes: dict[Mutation, Outcome] = {}

        def on_note(note: Attempt | Decision) -> None:
            self.context.note(None)
            if isinstance(note, Decision) and note.outcome:
                outcomes[mutations[note.entrant]] = note.outcome

        if self.has_time():
            gc.collect()  # rows that lie far apart take addresses, and a fork fails if there are too many
            log, usual = self.context.runner.log, self.context.runner.log.carry_out
            entrants = [Entrant(mutation, mutation.is_within_kernel) for mutation in mutations]
            Leader(entrants, [candidate.step], 1, log, on_note, _FORK_SECONDS, compiled=self._compiled).lead()
            log.carry_out = usual
        found = {
            mutation: witness for mutation in outcomes if (witness := _witness(candidate, mutation, outcomes[mutation]))
        }
        self._kills[candidate] |= found
        return list(found)

    def _overflow(self, mutation: Mutation) -> Witness | None:
        """A size at which the mutant's offsets overflow and the original's do not."""
        subjects = (
            subject for subject in self.candidates.launching(_branch_around(mutation)) if subject.find_overflows
        )
        for subject in itertools.islice(subjects, _SUBJECTS_FOR_OVERFLOW):
            self.context.note(None)
            if not self.has_time() or not (find := subject.find_overflows):
                break
            if subject not in self._overflows:
                self._overflows[subject] = find()
            found = in_fork(partial(_with_mutant, mutation, find), _FORK_SECONDS)
            for kernel, overflow in {} if isinstance(found, Lost) else found.items():
                usual = self._overflows[subject].get(kernel, overflow)
                if overflow and (not usual or 1.2 * overflow.nbytes < usual.nbytes):
                    return Witness(overflow.input, overflow.message, "analysis")
        return None

    def _use_fewer(self) -> None:
        """Drop each input whose mutants the others kill too. Those of the user's own tests are the last to go."""
        chosen = {candidate: dict(kills) for candidate, kills in self._kills.items() if kills}
        for candidate in sorted(chosen, key=lambda candidate: (candidate.is_test, len(chosen[candidate]))):
            left, moved = dict(chosen[candidate]), []
            others = (other for other in chosen if other is not candidate and other.is_test >= candidate.is_test)
            others = (other for other in others if other.is_far <= candidate.is_far)
            for other in sorted(others, key=lambda other: -len(chosen[other]))[:6]:
                lines = other.original.lines if other.original else set()
                suited = [mutation for mutation in left if not lines.isdisjoint(_branch_around(mutation))]
                for mutation in self._try(other, suited) if suited else ():
                    if self._kills[other][mutation].judge != "simulator" or left[mutation].judge == "simulator":
                        moved.append((other, mutation))
                        del left[mutation]
            if not left:
                del chosen[candidate]
                for other, mutation in moved:
                    chosen[other][mutation] = self._kills[other][mutation]
                    self.context.note((mutation.site.id, chosen[other][mutation]))


def _with_mutant(mutation: Mutation, work: Callable[[], Any]) -> Any:
    with PATCHER.applied(mutation):
        return work()


def _witness(candidate: Candidate, mutation: Mutation, outcome: Outcome) -> Witness | None:
    failure, judge = outcome.failure, "test" if candidate.is_test else "original"
    if all_faults()[mutation.site.fault].kind is Kind.UNWRITTEN_OUTPUT:
        judge = "simulator"  # which poisons fresh memory
    if failure and failure.ending not in (Ending.UNSUPPORTED, Ending.DIED):
        if candidate.is_test or not failure.detail:
            effect = _headline(failure) or "it does not finish"
            return Witness(candidate.input, effect, judge, candidate.snippet)
        if candidate.is_steady:
            return Witness(candidate.input, str(failure.detail), judge, candidate.snippet, failure.detail)
    if outcome.fault:
        return Witness(candidate.input, _headline(outcome.fault), "simulator", candidate.snippet)
    return None


def _headline(run: Run) -> str:
    return "it does not compile" if run.ending is Ending.UNCOMPILED else run.summary.partition("\n")[0][:300]


def _branch_around(mutation: Mutation) -> frozenset[Line]:
    """The lines of the innermost branch of an `if` that holds it. A kernel that was compiled without them lacks it."""
    found = mutation.lines
    for first, last in _branches(mutation.original) if mutation.is_within_kernel else ():
        if mutation.site.scope.start <= first <= mutation.site.line and mutation.site.end[0] <= last:
            found = frozenset((mutation.path, line) for line in range(first, last + 1))
    return found


@lru_cache(maxsize=16)
def _branches(code: str) -> list[tuple[int, int]]:
    """From the outermost."""
    tests = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.If))
    bodies = (body for node in tests for body in (node.body, node.orelse) if body)
    return [(body[0].lineno, body[-1].end_lineno or body[-1].lineno) for body in bodies]
