"""Runs a failing case again: at other sizes, with other layouts, and on past its fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from triton_mutate.base import debug_log
from triton_mutate.base.errors import CannotSimulate
from triton_mutate.capture.trace import Call, Trace
from triton_mutate.grader.checks.oracle import draw_problem
from triton_mutate.grader.checks.problem import Problem
from triton_mutate.grader.checks.simulation import Simulation
from triton_mutate.grader.feedback.patterns import Cell
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.verdict import Failure, Reason, Stop, Undecided
from triton_mutate.ir.memory_effects import Use
from triton_mutate.search.shrinking import bisecting, shrink
from triton_mutate.seeds import Case, Spec
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.observer import MemoryAccess, Observer
from triton_mutate.simulator.views import array_of, flags_of

MOST_ELEMENTS = 2**23  # of a case that is run again
_MOST_TRIES = 14
_DRAWS = 4
_TILE = 16
_ON_DATA = (Reason.WRONG_VALUES, Reason.IMPRECISE, Reason.UNINITIALIZED, Reason.INPUT_MODIFIED)


@dataclass(frozen=True)
class Attempt:
    """One call on one draw of a case."""

    case: Case
    call: Call
    problem: Problem
    seed: int  # of the choices that Triton leaves open
    failure: Failure | None


@dataclass(frozen=True)
class Output:
    values: np.ndarray
    marks: np.ndarray  # a `Cell` for each element


class _StoreCounter(Observer):
    """Counts the stores to each element."""

    def __init__(self) -> None:
        self._counts: dict[Allocation, np.ndarray] = {}

    def of(self, allocation: Allocation) -> np.ndarray:
        known = self._counts.get(allocation)
        self._counts[allocation] = allocation.new_flags(np.int32) if known is None else allocation.refined(known)
        return self._counts[allocation]

    def after_access(self, access: MemoryAccess) -> None:
        if access.use is Use.WRITE:
            np.add.at(self.of(access.allocation), access.active.elements(), 1)


class Reruns:
    """Nothing runs until it is asked for. Any method may raise `Stop`."""

    def __init__(self, spec: Spec, recording: Recording, deadline: Deadline, failure: Failure | None) -> None:
        self.spec, self.recording, self.deadline, self.failure = spec, recording, deadline, failure
        self.case: Case | None = failure.origin[0] if failure else None
        self.trace: Trace | None = failure.origin[1] if failure else None

    @property
    def is_on_data(self) -> bool:
        """Whether the failure showed while the kernels ran, or in what they left."""
        failure = self.failure
        return bool(failure and self.trace and (failure.finding or failure.reason in _ON_DATA))

    @property
    def fits(self) -> bool:
        return self.case is not None and self.can_hold(self.case)

    def can_hold(self, case: Case) -> bool:
        """Its reference too, which may be far larger than its inputs."""
        return max(case.numel, self.spec.domain.work(case) // 4 if self.spec.domain else 0) <= MOST_ELEMENTS

    @property
    def small_case(self) -> Case:
        """The failing one if that can be held, or else the op's first."""
        return self.case if self.case and self.fits else self.spec.cases(_TILE)[0]

    @cached_property
    def original(self) -> Attempt | None:
        """The failure itself, or the same one on other values if that cannot be run again."""
        if not (self.failure and self.case and self.is_on_data and self.fits):
            return None
        if self.failure.draw and not _keeps(self.failure.draw[0]):
            return Attempt(self.case, *self.failure.draw, self.failure)
        return next(filter(self._is_alike, (self.attempt(self.case, draw) for draw in range(_DRAWS))), None)

    @cached_property
    def smallest(self) -> Attempt | None:
        """The smallest case that was found to fail in the same way."""
        if not self.original:
            return None
        found = [self.original]

        def fails_alike(case: Case) -> bool:
            try:
                attempt = self.attempt(case)
            except Stop:
                return False
            found.extend([attempt] * self._is_alike(attempt))
            return found[-1] is attempt

        shrink(self.original.case, fails_alike, bisecting, most_tries=_MOST_TRIES)
        return found[-1]

    def call_of(self, case: Case, recording: Recording | None = None) -> Call:
        """Under the config that failed. It is the first call if later ones use what that leaves behind."""
        (trace,) = (recording or self.recording).traces(case, self.trace.choices if self.trace else ())
        is_first = (self.failure and self.failure.while_tuning) or _keeps(trace.calls[1])
        return trace.calls[0 if is_first else 1]

    def attempt(self, case: Case, draw: int = 0) -> Attempt:
        if not self.can_hold(case):
            raise Undecided(f"a case of more than {MOST_ELEMENTS:,} elements cannot be held")
        call, problem = self.call_of(case), draw_problem(self.spec, case, np.random.default_rng(draw))
        try:
            problem.check(call.outputs, self.simulation(draw).replay(call, problem.inputs))
        except Failure as failure:
            return Attempt(case, call, problem, draw, failure)
        return Attempt(case, call, problem, draw, None)

    def simulation(self, seed: int) -> Simulation:
        simulation = Simulation(self.recording, self.deadline)
        simulation.seed = seed
        return simulation

    def survey(self, attempt: Attempt) -> list[Output]:
        """Run on past the fault, as a GPU would, and look at the outputs up to any that has the wrong shape."""
        call, problem, outputs = attempt.call, attempt.problem, []
        memory = self.simulation(attempt.seed).survey(call, _copies_of(problem.inputs), stores := _StoreCounter())
        for view, reference in zip(call.outputs, problem.references, strict=False):
            if view.shape != reference.value.shape:
                break
            allocation, values = memory[view.buffer], array_of(memory[view.buffer], view)
            marks = np.where(reference.is_wrong(values), Cell.WRONG, Cell.RIGHT)
            if attempt.failure and attempt.failure.reason is Reason.RACE:
                marks[flags_of(allocation, stores.of(allocation), view).max(-1) > 1] = Cell.TWICE
            if allocation.written is not None:
                marks[~flags_of(allocation, allocation.written, view).all(-1)] = Cell.UNWRITTEN
            outputs.append(Output(values, marks))
        return outputs

    def _is_alike(self, attempt: Attempt) -> bool:
        found, known = attempt.failure, self.failure
        return bool(found and known and (found.reason, found.line) == (known.reason, known.line))


@contextmanager
def if_possible() -> Iterator[None]:
    """Around work that only adds to a verdict, and so must never take its place."""
    try:
        yield
    except (Stop, CannotSimulate):
        pass
    except Exception as error:
        debug_log.keep(error)


def _keeps(call: Call) -> bool:
    return any(buffer.kept is not None for buffer in call.buffers)


def _copies_of(inputs: list[Allocation]) -> list[Allocation]:
    """With the checks off, a kernel may change its inputs. Those with far more storage than elements are not copied."""
    return [
        given if given.data.size > 16 * MOST_ELEMENTS else replace(given, data=given.data.copy()) for given in inputs
    ]
