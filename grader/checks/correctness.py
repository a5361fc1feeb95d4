"""Decides whether a candidate is right: which cases to run, and in what order."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from triton_mutate.grader.checks import history, resources
from triton_mutate.grader.checks.exploration import Exploration
from triton_mutate.grader.checks.fixed_launches import check_launches
from triton_mutate.grader.checks.large_cases import GLANCE, LargeCases
from triton_mutate.grader.checks.routes import Routes
from triton_mutate.grader.checks.waits import check_waits
from triton_mutate.grader.checks.whole_cases import Replayer, WholeCases
from triton_mutate.grader.sandbox.protocol import Depth
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.stops import about
from triton_mutate.grader.verdict import NeedsGpu, Stop
from triton_mutate.search import variety
from triton_mutate.search.domain import FURTHEST, STRETCH, Observed
from triton_mutate.seeds import Case, Spec
from triton_mutate.seeds.harvested.cases import LaunchSpec

_SMALLEST_TILE = 16
_DRAWS = (2**11, 2**14, 2**17)  # the most work of each case that is drawn at random


class CorrectnessCheck:
    def __init__(
        self,
        spec: Spec,
        recording: Recording,
        replayer: Replayer,
        progress: Callable[[float], None],
    ) -> None:
        self._spec, self._recording, self._progress = spec, recording, progress
        self._whole = WholeCases(spec, recording, replayer)
        self._routes = Routes(recording)
        self.digest = self._whole.digest

    @property
    def cases_passed(self) -> int:
        return len(self._whole.passed)

    @property
    def configs(self) -> int:
        return self._whole.configs

    def run(self, depth: Depth) -> None:
        """Raise `Stop` unless the candidate is right. On the way, compile the timing shapes to `depth`."""
        spec, whole = self._spec, self._whole
        if isinstance(spec, LaunchSpec):
            return check_launches(whole, self._progress)
        first = spec.cases(_SMALLEST_TILE)[0]
        listed = [first, *(case for case in spec.cases(self._longest_tile(first, depth)) if case != first)]
        self._domain = spec.domain or Observed([*listed, *spec.limits, *spec.timing])
        self._large = LargeCases(whole, self._routes, self._domain)
        for done, case in enumerate(self._recording.ahead([*listed[1:], *spec.limits[:1]]), 2):
            if done <= len(listed):
                self._run_whole(case)
                self._progress(0.6 * done / len(listed))
        listed += self._sharp(listed)
        others = [*variety.twins(self._domain, listed), *self._drawn()]
        for case in self._recording.ahead([*listed, *others]):
            self._large.check(case)
        rare = [*variety.rare_values(self._domain, listed)]
        for case in rare:
            self._large.check(case)
        history.check_first_calls(whole, listed)
        history.check_caches(whole, self._domain, first)
        self._check_past_fp32()
        large = self._check_large(depth)
        self._check_stretched(listed[0], large)
        self._check_resources(large)
        self._progress(0.8)
        Exploration(whole, self._large, self._routes, self._domain).run(listed, others, rare, large)
        check_waits(whole, self._domain, large)
        self._check_resources(large)
        self._large.require_covered()

    def _longest_tile(self, first: Case, depth: Depth) -> int:
        """Run the first case, and start compiling the timing shapes."""
        recording, tile = self._recording, _SMALLEST_TILE
        for case in recording.ahead([first, *self._spec.timing]):
            if case is first:
                self._run_whole(case)
            with contextlib.suppress(Stop):  # it is raised again later, unless a smaller case shows a fault first
                traces = recording.traces(case)
                modules = (recording.executable(launch).module for trace in traces for launch in trace.launches)
                tile = max([tile, *(module.longest_side for module in modules)])
                if case is not first:
                    recording.start_builds(traces, depth)
        return tile

    def _run_whole(self, case: Case) -> None:
        try:
            self._whole.run(case)
        except NeedsGpu:
            resources.assemble_inline_ptx(self._recording, [case])  # an instruction that we lack may not exist
            raise

    def _sharp(self, listed: Sequence[Case]) -> list[Case]:
        """The largest listed case of each route, with inputs that leave next to no slack."""
        by_route = {frozenset(self._routes.of(case, exact=False)): case for case in sorted(listed, key=_extent)}
        return [case.changed(self._spec.sharp) for case in by_route.values() if self._spec.sharp]

    def _drawn(self) -> Iterator[Case]:
        rng = self._whole.rng()
        return filter(None, (self._domain.draw(rng, most) for most in _DRAWS))

    def _check_past_fp32(self) -> None:
        for case in self._spec.past_fp32:
            with about(case):
                call = self._recording.first_trace(case).calls[0]
            ops = [op for module in self._recording.modules() for op in module.ops]
            narrows = any(op.name.endswith("itofp") or kind.element in ("i8", "i16") for op in ops for kind in op.types)
            dtypes = {buffer.dtype for buffer in call.buffers} - {tensor.dtype for tensor in case.tensors.values()}
            has_only_integers = all("int" in tensor.dtype for tensor in case.tensors.values())
            has_floats = any("f" in kind.element for op in ops for kind in op.types)
            if narrows or dtypes - {"int32", "int64", "bool"} or (has_only_integers and has_floats):
                self._whole.run(case)

    def _check_stretched(self, first: Case, large: Sequence[Case]) -> None:
        """Programs that wait for each other run one by one, which takes too long for so many."""
        recording, compared = self._recording, [*self._whole.passed.values(), *self._large.sampled.values()]
        long = [*variety.stretched(self._domain, first, compared, STRETCH)]
        longest = [*variety.stretched(self._domain, first, [*large, *long, *compared], FURTHEST)]
        for case in filter(self._large.can_record, recording.ahead([*long, *longest])):
            if case in longest:
                self._large.sample(case, GLANCE // 4, corners=False)
            elif not any(recording.executable(launch).waits for launch in recording.first_trace(case).launches):
                self._large.check(case)

    def _check_large(self, depth: Depth) -> list[Case]:
        """Sample each limit, and as many timing shapes as a glance allows. Returns them all."""
        spec, large, recording = self._spec, self._large, self._recording
        limit_cases = [self._recordable(case) for case in recording.ahead(spec.limits)]
        for case in limit_cases:
            with about(case):
                large.sample(case, GLANCE, recording.fitting_traces(case, Depth.RESOURCES))
                large.cover_routes(case)
                large.cover_grid_cap(case)
        timed = []
        for case in spec.timing:
            with about(case):
                traces = recording.fitting_traces(case, depth)
                self._whole.note(traces)
                timed += [(case, trace) for trace in traces]
                large.cover_routes(case)
        allowance = large.spent + GLANCE
        for number in self._whole.rng().permutation(len(timed)):
            if large.spent < allowance:
                case, trace = timed[number]
                large.sample(case, 2 * GLANCE, [trace], corners=False)
        return [*limit_cases, *spec.timing]

    def _recordable(self, limit: Case) -> Case:
        """The limit, or as near to it as a trace can hold."""
        case = limit
        while not self._large.can_record(case):
            index = case.sizes.index(max(case.sizes))
            if case.sizes[index] * 2**12 < limit.sizes[index] or case.sizes[index] < 8:
                break  # using it raises the reason
            case = case.resized(index, case.sizes[index] // 8 + 1)
        return case

    def _check_resources(self, built: Sequence[Case]) -> None:
        cases = [*self._whole.passed.values(), *self._large.sampled.values()]
        resources.assemble_inline_ptx(self._recording, cases)
        while case := resources.find_over_limit(self._recording, self._domain, cases, built):
            self._whole.passed.pop(case.key, None)
            self._large.sampled.pop(case.key, None)
            self._large.check(case)


def _extent(case: Case) -> int:
    return max(case.sizes, default=0)
