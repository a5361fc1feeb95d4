"""Makes an op of a kernel's sightings: the few launches that show the most, on values that its oracle can judge."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from triton_mutate.capture.launch_call import ValueArgument
from triton_mutate.grader.checks import resources
from triton_mutate.grader.checks.answers import usual_values
from triton_mutate.grader.checks.oracle import LaunchProblem, NoChange, NoNumbers, Unusable, draw_answers
from triton_mutate.grader.checks.simulation import Simulation
from triton_mutate.grader.checks.widening import may_jump
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.sandbox.fixed_launches import LaunchRecording
from triton_mutate.grader.verdict import Failure, Stop
from triton_mutate.ir.dtypes import is_float
from triton_mutate.mutator.harvest.sightings import ZEROS, Known, Sighting
from triton_mutate.mutator.harvest.traits import worth
from triton_mutate.seeds import Op
from triton_mutate.seeds.harvested.cases import LaunchCase, launch_case, spec_of
from triton_mutate.seeds.harvested.folder import (
    VERSION,
    Drawing,
    FixedLaunch,
    Harvested,
    Leeway,
    Origin,
    Role,
    SavedBuffer,
)
from triton_mutate.seeds.harvested.values import is_signed

_MOST_SIGHTINGS = 5  # that an op keeps, besides those with other values
_MOST_REFUSED = 6
_LEAST_GAIN = 0.3
_USUAL_WORK = 2**24  # a launch that takes this much counts for half as much as one that takes none
_SCALES = (64.0, 2.0**-10)  # where `exp` overflows, and where an epsilon counts
_MOST_ERROR = 0.3  # which one rounding to fp8 comes near
_OUTLIERS = 0.01
_SECONDS = 120


class LeftOut(Exception):
    """Why a kernel makes no op."""


@dataclass
class _Vetting:
    recording: LaunchRecording
    read: Callable[[str], bytes]
    kept: list[tuple[FixedLaunch, LaunchProblem]] = field(default_factory=list)
    refusals: list[Stop] = field(default_factory=list)

    def take(self, launch: FixedLaunch) -> bool:
        try:
            self.kept.append((launch, self._judged(launch)))
        except Stop as stop:
            self.refusals.append(stop)
            return False
        return True

    def _judged(self, launch: FixedLaunch) -> LaunchProblem:
        """Raises `Stop` unless the original is clean on it, gives a sharp answer, and gives that in any order."""
        case = launch_case(launch, 1, self.read)
        problem = draw_answers(case, self.recording, usual_values(case))
        if case.is_magnified:
            problem.require_sharp()
        if problem.error > _MOST_ERROR and all(buffer.scale == 1 for buffer in launch.buffers):
            raise Unusable(f"its tolerance would be {problem.error:.0%} of the size of its results")
        if any(op.name.startswith("tt.atomic") for op in problem.kernel.module.ops):
            self._repeat(case, problem)
        self._require_fit(case)
        return problem

    def _require_fit(self, case: LaunchCase) -> None:
        recording, launch = self.recording, self.recording.launch(case)
        resources.assemble_inline_ptx(recording, [case])
        if resources.may_not_fit(recording, launch) and recording.find_over_limit([launch]):
            raise Unusable(f"it does not fit {recording.target.name}")

    def _repeat(self, case: LaunchCase, problem: LaunchProblem) -> None:
        simulation, call = Simulation(self.recording, self.recording.deadline), self.recording.traces(case)[0].calls[0]
        for simulation.seed in (101, 102):
            try:
                problem.check(call.outputs, simulation.replay(call, problem.inputs))
            except Failure as failure:
                raise Unusable(f"it does not repeat: with its programs in another order, {failure.message}") from None

    def _take_somehow(self, launch: FixedLaunch) -> bool:
        """With its values drawn as boldly as they seem to allow, or near those that were seen, or as they were."""
        if self.take(launch):
            return True
        cures: dict[type, Drawing] = {NoNumbers: Drawing.POSITIVE, NoChange: Drawing.COARSE}
        cure = cures.get(type(self.refusals[-1]))
        others = [_redrawn(launch, floats, Drawing.KEPT) for floats in (Drawing.JITTERED, Drawing.KEPT)]
        others += [_redrawn(launch, cure)] if cure else []
        return any(self.take(other) for number, other in enumerate(others) if other not in (launch, *others[:number]))

    def take_best(self, sightings: list[Sighting]) -> None:
        left, covered = list(sightings), set[str]()

        def value(seen: Sighting) -> float:
            return worth(seen.traits - covered) / (1 + seen.work / _USUAL_WORK) ** 0.5 / (1 + seen.doubt / 8)

        refused = 0
        while left and len(self.kept) < _MOST_SIGHTINGS and refused < _MOST_REFUSED:
            left.remove(best := max(left, key=value))
            if len(self.kept) > 1 and worth(best.traits - covered) < _LEAST_GAIN:
                return
            if self._take_somehow(best.launch):
                covered |= best.traits
            else:
                refused += 1

    def take_other_values(self) -> None:
        """Tests seldom leave the values that `randn` gives, which never tie, and often pass 1.0 for a factor."""
        first = self.kept[0][0]
        numbers = {
            name: ValueArgument(float(f"{argument.value * 0.875 ** (1 + position % 5):.3g}"))
            for position, (name, argument) in enumerate(first.call.arguments.items())
            if isinstance(argument, ValueArgument) and type(argument.value) is float and argument.value
        }
        other_numbers = replace(first, call=replace(first.call, arguments=first.call.arguments | numbers))
        scaled = [
            replace(first, buffers=tuple(self._scaled(buffer, scale) for buffer in first.buffers)) for scale in _SCALES
        ]
        with_ties = _redrawn(first, Drawing.COARSE) if may_jump(self.kept[0][1].kernel.module) else first
        for launch in (other_numbers, *scaled, with_ties):
            if launch != first:
                self.take(launch)

    def _scaled(self, buffer: SavedBuffer, scale: float) -> SavedBuffer:
        is_free = buffer.drawing in (Drawing.SHUFFLED, Drawing.JITTERED)
        if is_free and is_signed(np.frombuffer(self.read(buffer.values or ""), buffer.dtype)):
            return replace(buffer, scale=scale)
        return buffer

    def timing(self, first_seen: FixedLaunch | None) -> tuple[FixedLaunch, float]:
        """The launch as it was first seen, or else the largest one; and its error, if it can be simulated.

        A GPU compares its outputs with the original's, so they must not be mere rounding.
        """
        if first_seen:
            launch = replace(first_seen, buffers=tuple(map(self._in_its_role, first_seen.buffers)))
            with contextlib.suppress(Stop):
                if launch.can_be_checked:
                    return launch, self._judged(launch).error
                self._require_fit(launch_case(launch, 0, self.read))
                return launch, 0.0
        return max((launch for launch, _ in self.kept), key=lambda launch: launch.nbytes), 0.0

    def _in_its_role(self, buffer: SavedBuffer) -> SavedBuffer:
        """Nothing watched the timed launch, so the others tell better whether an output needs values to begin with."""
        roles = {other.role for launch, _ in self.kept for other in launch.buffers if other.name == buffer.name}
        if buffer.role is Role.UPDATED and roles == {Role.OUTPUT}:
            return replace(buffer, role=Role.OUTPUT, values=None, drawing=Drawing.KEPT)
        if buffer.role is Role.OUTPUT and Role.UPDATED in roles:
            return replace(buffer, role=Role.UPDATED, values=ZEROS, drawing=Drawing.REPEATED)
        return buffer


def _redrawn(launch: FixedLaunch, floats: Drawing, others: Drawing | None = None) -> FixedLaunch:
    """With another drawing for the floats that differ from each other. By default, the other buffers keep theirs."""

    def drawing(buffer: SavedBuffer) -> Drawing:
        is_free = buffer.drawing in (Drawing.SHUFFLED, Drawing.JITTERED) and is_float(np.dtype(buffer.dtype))
        return floats if is_free else others or buffer.drawing

    return replace(launch, buffers=tuple(replace(buffer, drawing=drawing(buffer)) for buffer in launch.buffers))


def vet(known: Known, origin: Origin, source: str, read: Callable[[str], bytes], grader: Grader) -> Harvested:
    """Everything here goes through the grader's sandbox, just as the op will. Raises `LeftOut`."""
    kernel, first = known.kernel, known.sightings[0].launch
    draft = Harvested(VERSION, kernel.name, origin, kernel.purpose, kernel.caller, (first,), first, Leeway())
    op = Op(Path(kernel.name), source, spec_of(draft, read))
    with grader.recording_of_harvested(source.encode(), op, _SECONDS) as recording:
        vetting = _Vetting(recording, read)
        vetting.take_best(known.sightings)
        if not vetting.kept:
            raise LeftOut(vetting.refusals[0].message)
        vetting.take_other_values()
        timing, timed_error = vetting.timing(known.first_seen)
    launches = tuple(launch for launch, _ in vetting.kept)
    usual = [problem.error for launch, problem in vetting.kept if all(buffer.scale == 1 for buffer in launch.buffers)]
    jumps = any(may_jump(problem.kernel.module) for _, problem in vetting.kept)
    return replace(draft, launches=launches, timing=timing, leeway=Leeway(max(*usual, timed_error), _OUTLIERS * jumps))
