"""Checks that a program waits only for those that a GPU has started."""

import math
from collections.abc import Sequence

from triton_mutate.base import limits
from triton_mutate.capture.hardware import hardware_of
from triton_mutate.grader.checks import sizes
from triton_mutate.grader.checks.whole_cases import WholeCases
from triton_mutate.grader.verdict import Failure, Reason
from triton_mutate.search.domain import Inputs
from triton_mutate.seeds import Case

_LITTLE_ROOM = 2  # programs at once


def check_waits(whole: WholeCases, domain: Inputs, large: Sequence[Case]) -> None:
    """Small cases run on a GPU with very little room. One that hangs there grows until it overfills the real one."""
    simulation, recording = whole.simulation, whole.recording

    def overfills(case: Case, room: int | None = None, times: int = 1) -> bool:
        return any(
            math.prod(launch.grid)
            > times * (room or hardware_of(launch.kernel.options, recording.target).resident_programs)
            for trace in recording.traces(case)
            for launch in trace.calls[1].launches
            if recording.executable(launch).waits
        )

    def hangs(case: Case) -> bool:
        assert simulation
        simulation.most_resident, room = _LITTLE_ROOM, simulation.most_resident
        try:
            whole.run(case)
        except Failure as failure:
            if failure.reason is not Reason.DEADLOCK:
                raise
            return True
        finally:
            simulation.most_resident = room
        return False

    def grown(case: Case, index: int) -> Case | None:
        while domain.contains(case) and case.numel <= limits.SIMULATED_ELEMENTS:
            if overfills(case, times=2):
                return case
            case = case.resized(index, 2 * case.sizes[index])
        return None

    crowded = next(filter(overfills, large), None)
    if not simulation or not crowded:
        return
    small = sorted((case for case in whole.passed.values() if overfills(case, _LITTLE_ROOM)), key=domain.work)
    longest = (max(small, key=lambda case: case.sizes[index]) for index in range(len(crowded.sizes)) if small)
    chosen = {case.key: case for case in (*small[:1], *longest)} or {"": sizes.stand_in(crowded, overfills)}
    for case in filter(hangs, chosen.values()):
        larger = (grown(case, index) for index in range(len(case.sizes)))
        for other in (sizes.stand_in(crowded, overfills), *filter(None, larger)):
            whole.run(other)
        return
