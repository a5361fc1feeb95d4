"""Checks cases of any size: whole if they are small, and else on a sample, with a smaller case that stands for them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from triton_mutate.base import limits
from triton_mutate.base.views import ITEM_SIZES
from triton_mutate.capture.trace import Call, Trace
from triton_mutate.grader.checks import sizes
from triton_mutate.grader.checks.problem import LargeProblem
from triton_mutate.grader.checks.routes import Routes
from triton_mutate.grader.checks.sampling import Sample, Sampler, Shortfall
from triton_mutate.grader.checks.whole_cases import WholeCases
from triton_mutate.grader.stops import about
from triton_mutate.grader.verdict import Failure, Reason, Undecided
from triton_mutate.search.domain import Inputs
from triton_mutate.seeds import Case
from triton_mutate.simulator.coverage import Outcomes

# Work is counted in elements, or in lanes of loads and stores, so that no verdict depends on a clock.
SMALL = 2**19  # a case that is run whole without a second thought
GLANCE = 2**20  # for a sample of a case that holds nothing new
THOROUGH = 2**26  # and of one that does
_WORTH_A_WHOLE_RUN = 2**23  # for a new route whose sample was right
_LOOKS = 16  # where programs differ in how much they store, as in a grouped GEMM, a sample may miss the busy ones
_TOO_LARGE = limits.TOO_MANY_STEPS, limits.TOO_LARGE_A_CONSTANT, limits.TOO_MANY_BUFFERS


class LargeCases:
    def __init__(self, whole: WholeCases, routes: Routes, domain: Inputs) -> None:
        self.sampled: dict[str, Case] = {}  # those that had values compared, by key
        self.stand_ins: list[Case] = []  # those that were run whole for the sake of a larger one
        self.uncovered: list[Case] = []  # those whose route no smaller case takes
        self.spent = 0
        self._whole, self._routes, self._domain = whole, routes, domain
        self._spec, self._recording = whole.spec, whole.recording
        self._overlapping: set[str] = set()
        self._shortfalls: dict[str, Shortfall | None] = {}

    def can_record(self, case: Case) -> bool:
        """False if the launcher does more at this size than a trace holds."""
        try:
            with about(case):
                self._recording.first_trace(case)
        except Undecided as undecided:
            if not any(message in undecided.message for message in _TOO_LARGE):
                raise
            return False
        return True

    def work(self, case: Case) -> int:
        """About what it takes to run a case whole under one config."""
        with about(case):
            call = self._recording.first_trace(case).calls[1]
        modules = ((self._recording.executable(launch).module, launch.grid) for launch in call.launches)
        lanes = sum(math.prod(grid) * module.largest_tensor for module, grid in modules)
        return max(self._domain.work(case), lanes // 4, 4096 * len(call.steps))

    def check(self, case: Case, insists: bool = False) -> None:
        """If it `insists`, a case whose values can be compared in no way leaves the verdict open."""
        if case.key in self._whole.passed or case.key in self.sampled:
            return
        work = self.work(case)
        is_cheap = work <= SMALL or (work <= _WORTH_A_WHOLE_RUN and self._has_few_programs(case))
        if is_cheap or work <= self._most_work_after_a_sample(case, insists):
            self._run_whole(case)
        elif insists and case.key not in self.sampled:
            decisions = self._routes.decisions(case)
            self._run_stand_in(case, lambda other: decisions <= self._routes.decisions(other))

    def sample(self, case: Case, most_lanes: int, traces: Sequence[Trace] = (), corners: bool = True) -> bool:
        """Run some programs under each config. Returns whether values were compared under all of them."""
        if not self._whole.simulation:
            return False
        with about(case):
            traces = traces or self._recording.traces(case)
        problem = LargeProblem(self._spec, case, self._whole.note(list(traces)))
        calls = {
            self._recording.outline(call): (trace, call)
            for trace in traces
            for call in self._whole.distinct_calls(trace)
            if not any(launch.trial for launch in call.launches)
        }
        compared = []
        for trace, call in calls.values():
            try:
                with about(case, trace):
                    compared.append(self._sample_call(case, problem, call, most_lanes, corners))
            except Failure:
                if not (trace.configs and self._recording.find_over_limit(trace.launches)):
                    raise
                return self.sample(case, most_lanes, corners=corners)
        if all(compared):
            self.sampled[case.key] = case
        if shortfall := self._shortfalls.get(case.key):
            self._settle(case, shortfall)
        return all(compared)

    def cover_routes(self, case: Case) -> None:
        """Run a smaller case whole, if this one runs code or takes a branch that no whole run has."""
        whole, routes = self._whole, self._routes
        branches = whole.outcomes.get(case.key, set()) - self._branches_taken()
        is_new = branches or not routes.of(case, exact=True) <= self._routes_taken(exact=True)
        # Code that has a size compiled in, or that takes 64-bit sizes, is the same at no size that can be simulated.
        is_unique = is_new and sizes.is_compiled_in(case, partial(routes.of, exact=True))
        for exact in (False,) if is_unique else (True, False):
            new = routes.of(case, exact) - self._routes_taken(exact)
            wanted = branches if exact else set()
            if not new and not wanted:
                return
            smaller = self._stand_in(case, partial(self._is_alike, new, exact, wanted))
            if self.work(smaller) > _WORTH_A_WHOLE_RUN and self.sample(smaller, THOROUGH):
                self.check(smaller.changed(self._spec.sharp))
                return
            if smaller.numel <= limits.SIMULATED_ELEMENTS:
                self._run_whole(smaller)
                self.check(smaller.changed(self._spec.sharp))
                return
            if not new or not exact:
                self.uncovered.append(case)
                return

    def require_covered(self) -> None:
        """This comes last, since a fault that shows elsewhere is the better verdict."""
        for case in self.uncovered:
            with about(case):
                raise _too_large()

    def cover_grid_cap(self, limit: Case) -> None:
        """A sample of the limit has shown programs that go round their loop, if it compared values."""
        if limit.key not in self.sampled and (capped := sizes.past_grid_cap(limit, self._recording.traces)):
            if capped.numel <= limits.SIMULATED_ELEMENTS:
                self._run_whole(capped)
                self.stand_ins.append(capped)
            elif not self.sample(capped, THOROUGH):
                raise Undecided("the grid stops growing at a size that is too large to simulate")

    def _sample_call(self, case: Case, problem: LargeProblem, call: Call, most_lanes: int, corners: bool) -> bool:
        def run(most_lanes: float, skips_trips: bool, corners: bool = corners) -> Sample:
            assert self._whole.simulation
            sampler = Sampler(self._whole.simulation, call, problem.inputs, self._whole.rng())
            sample = sampler.run(most_lanes, skips_trips, corners)
            self.spent += sample.lanes
            return sample

        sample = run(most_lanes, skips_trips=True)
        if sample.is_cut and any(buffer.nbytes >= 2**31 * ITEM_SIZES[buffer.dtype] for buffer in call.buffers):
            sample = run(max(most_lanes, 2 * THOROUGH), skips_trips=True, corners=False)  # late trips may overflow
        self._whole.outcomes.setdefault(case.key, set()).update(sample.coverage.outcomes)
        self._overlapping.update([case.key] * sample.overlaps)
        self._shortfalls[case.key] = self._shortfalls.get(case.key) or sample.shortfall
        try:
            return problem.check(call.outputs, sample.histories)
        except Failure:
            if not (sample.is_cut or sample.skips_trips):
                raise
        # A trip that was left out may have stored the right value over this one.
        return problem.check(call.outputs, run(math.inf, skips_trips=False).histories)

    def _settle(self, case: Case, shortfall: Shortfall) -> None:
        """Find out whether some of the output really stays unwritten. A whole run also shows where."""

        def falls_short(other: Case, looks: int = 1) -> bool:
            assert self._whole.simulation
            with about(other):
                calls = [trace.calls[1] for trace in self._recording.traces(other)]
                inputs, rng = LargeProblem(self._spec, other, self._whole.rng()).inputs, self._whole.rng()
                samplers = [Sampler(self._whole.simulation, call, inputs, rng) for call in calls]
                return any(all(sampler.run(GLANCE).shortfall for _ in range(looks)) for sampler in samplers)

        if not shortfall.is_certain and not falls_short(case, _LOOKS):
            return
        smaller = self._stand_in(case, falls_short)
        if shortfall.is_certain and self.work(smaller) > _WORTH_A_WHOLE_RUN:
            with about(case):
                raise Failure(
                    Reason.UNINITIALIZED, f"the grid can write at most {shortfall.most:,} of the output's elements"
                )
        self._run_stand_in(smaller, lambda other: False)

    def _most_work_after_a_sample(self, case: Case, insists: bool) -> int:
        """Take a sample. The less that it shows, the more a whole run is worth."""
        if not self.sample(case, THOROUGH):
            return limits.SIMULATED_ELEMENTS // (1 if insists else 8)
        return 2 * _WORTH_A_WHOLE_RUN if case.key in self._overlapping else 0

    def _has_few_programs(self, case: Case) -> bool:
        """Then a sample would cost about as much as all of them."""
        return sum(math.prod(launch.grid) for launch in self._recording.first_trace(case).calls[1].launches) <= 8

    def _stand_in(self, case: Case, is_alike: Callable[[Case], bool]) -> Case:
        return sizes.stand_in(case, is_alike, self._recording.constants().moduli)

    def _run_stand_in(self, case: Case, is_alike: Callable[[Case], bool]) -> None:
        smaller = self._stand_in(case, is_alike)
        if self.work(smaller) > 2 * limits.SIMULATED_ELEMENTS:
            with about(case):
                raise _too_large()
        self._run_whole(smaller)

    def _run_whole(self, case: Case) -> None:
        if case.key not in self._whole.passed:
            self.spent += 4 * self.work(case)
            self._whole.run(case)

    def _is_alike(self, routes: set[Any], exact: bool, branches: Outcomes, other: Case) -> bool:
        if not routes <= self._routes.of(other, exact):
            return False
        if branches and other.key not in self._whole.outcomes:
            self.sample(other, GLANCE)
        return branches <= self._whole.outcomes.get(other.key, set())

    def _routes_taken(self, exact: bool) -> set[Any]:
        return {route for case in self._whole.passed.values() for route in self._routes.of(case, exact)}

    def _branches_taken(self) -> Outcomes:
        return {outcome for key in self._whole.passed for outcome in self._whole.outcomes.get(key, ())}


def _too_large() -> Undecided:
    return Undecided("the candidate runs different code at sizes that are too large to simulate")
