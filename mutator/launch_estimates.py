"""Estimates the time of each launch that a program makes on the simulator, with the reasons."""

import math
import traceback
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache

from triton_mutate.base.errors import CannotSimulate, UsageError
from triton_mutate.capture.target import Target
from triton_mutate.capture.trace import Kernel
from triton_mutate.capture.triton_api.compiler import Compiler, disassemble, resource_usage
from triton_mutate.capture.triton_api.errors import COMPILE_ERRORS
from triton_mutate.grader.card import Card
from triton_mutate.grader.estimate.calls import extents_of
from triton_mutate.grader.estimate.counts import Counts, Place, count_launch
from triton_mutate.grader.estimate.hazards import Found, find_hazards
from triton_mutate.grader.estimate.model import roofline_us
from triton_mutate.grader.estimate.profile import Binary, launch_profile
from triton_mutate.grader.estimate.ratio import LIMITS, range_factor, total_time
from triton_mutate.live.configs import describe_config
from triton_mutate.live.launch import LiveLaunch
from triton_mutate.live.script import is_users
from triton_mutate.live.simulation import Live
from triton_mutate.simulator.faults import KernelFault
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.memory import Allocation

_LEAST_COST, _MOST_REASONS = 0.1, 3


@dataclass(frozen=True)
class LaunchEstimate:
    name: str
    grid: tuple[int, int, int]
    place: Place  # where it was launched
    times: int  # that it was, with arguments of these shapes
    config: str  # the fastest of the autotuner's, unless that is the one which ran
    us: float
    low: float
    high: float
    bottleneck: str
    roofline: float
    reasons: list[Found]


@dataclass
class _Seen:
    name: str
    place: Place
    times: int = 0
    configs: list[tuple[str, Kernel, tuple[int, int, int], Counts]] = field(default_factory=list)
    problem: str = ""


class LaunchEstimates:
    """Counts each distinct launch before it runs. Nothing is compiled until the results are asked for."""

    def __init__(self, live: Live, card: Card) -> None:
        if live.target.amd:
            raise UsageError("estimates are only for NVIDIA's GPUs")
        self._live, self._card, self._carry_out = live, card, live.carry_out
        self._seen: dict[Hashable, _Seen] = {}
        self._latest: dict[str, _Seen] = {}  # by function
        live.carry_out = self._count_and_run

    def results(self) -> list[LaunchEstimate]:
        """Those that take the most time in all come first."""
        found = [min(some, key=lambda one: one.us) for seen in self._seen.values() if (some := [*self._each(seen)])]
        return sorted(found, key=lambda one: -one.us * one.times)

    @property
    def left_out(self) -> set[str]:
        return {f"`{seen.name}`: {seen.problem}" for seen in self._seen.values() if seen.problem}

    def _count_and_run(self, launch: LiveLaunch, options: RunOptions) -> None:
        __tracebackhide__ = True
        if math.prod(launch.grid) and (config := self._live.other_config):
            if seen := self._latest.get(launch.identity):
                self._count(seen, describe_config(config), launch, options)
        elif math.prod(launch.grid) and not self._live.chooser.in_trial:
            shapes = tuple(None if isinstance(argument, float) else argument for argument in launch.arguments)
            seen = self._seen.setdefault((launch.kernel, launch.grid, shapes), _Seen(launch.name, _launched_from()))
            self._latest[launch.identity] = seen
            seen.times += 1
            if seen.times == 1:
                self._count(seen, "", launch, options)
        self._carry_out(launch, options)

    def _count(self, seen: _Seen, config: str, launch: LiveLaunch, options: RunOptions) -> None:
        try:
            seen.configs.append((config, launch.kernel, launch.grid, count_live_launch(launch, options)))
        except (CannotSimulate, KernelFault) as error:
            seen.problem = error.message if isinstance(error, CannotSimulate) else "it faults if trips are left out"

    def _each(self, seen: _Seen) -> Iterator[LaunchEstimate]:
        card = self._card
        for config, kernel, grid, counts in seen.configs:
            try:
                binary = binary_of(kernel, self._live.target)
            except (RuntimeError, *COMPILE_ERRORS) as error:
                binary, seen.problem = None, f"it does not compile: {str(error).strip().partition(chr(10))[0]}"
            if binary:
                profiles = [launch_profile(counts, binary, seen.place)]
                time = total_time(profiles, card)
                factor = range_factor(time.shares, dict.fromkeys(LIMITS, 0), card)
                found = sorted(find_hazards(profiles, card), key=lambda one: -one.us)
                yield LaunchEstimate(
                    seen.name,
                    grid,
                    seen.place,
                    seen.times,
                    config,
                    time.us,
                    time.us / factor,
                    time.us * factor,
                    max(time.shares, key=time.shares.__getitem__),
                    time.us / max(roofline_us(profiles, card), 1e-3),
                    [one for one in found if one.us >= _LEAST_COST * time.us][:_MOST_REASONS],
                )


def count_live_launch(launch: LiveLaunch, options: RunOptions) -> Counts:
    """It runs on copies of whatever it may write."""
    copy = launch.with_copies(launch.written)

    def number_of(allocation: Allocation) -> int:
        return next(buffer for buffer, data in copy.memory.items() if data is allocation.data)

    counts = count_launch(launch.executable, launch.grid, number_of, copy.run, RunOptions(hardware=options.hardware))
    counts.extents = {buffer: data.size for buffer, data in launch.memory.items()} | extents_of(launch.arguments)
    return counts


@cache
def binary_of(kernel: Kernel, target: Target) -> Binary | None:
    """None if it does not fit the target."""
    metadata, made = Compiler(target).build(kernel.ir, kernel.options, kernel.divisible, whole=True)
    if not (cubin := made.get("cubin")):
        return None
    return Binary(kernel.options, metadata["shared"], disassemble(cubin), resource_usage(cubin))


def _launched_from() -> Place:
    frames = [frame for frame in traceback.extract_stack() if is_users(frame.filename) and frame.filename != __file__]
    return (frames[-1].filename, frames[-1].lineno) if frames else (None, None)
