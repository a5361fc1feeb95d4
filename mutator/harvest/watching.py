"""Steps in at each launch of a live run, and keeps those that show something new of a library's kernel."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import numpy as np

from triton_mutate.capture.launch_call import LaunchCall
from triton_mutate.capture.saved_launch import CannotSave
from triton_mutate.ir.memory_effects import Use
from triton_mutate.live.launch import LiveLaunch
from triton_mutate.live.simulation import Live
from triton_mutate.mutator.harness.runs import lines_of
from triton_mutate.mutator.harvest.context import describe_kernel
from triton_mutate.mutator.harvest.fixing import Roles, fix_launch
from triton_mutate.mutator.harvest.sightings import VERSION, Run, Sighting, Sightings, key_of
from triton_mutate.mutator.harvest.traits import Traits, worth
from triton_mutate.mutator.probes.recording import Library
from triton_mutate.seeds.harvested.folder import CHECKED_BYTES, CHECKED_PROGRAMS, TIMED_BYTES, Role
from triton_mutate.simulator.faults import FaultKind, KernelFault
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.messages import describe

_MOST_SIGHTINGS = 24  # of one kernel
_LOOKS_IN_ONE_RUN = 4  # at one kernel, which a loop may launch hundreds of times
_LEAST_WORTH = 0.3
_CHEAPER = 4  # a launch that takes so many times less work than all before it is kept, though it shows nothing new


class Harvester:
    """What a run shows is held back until it has ended, since a run that fails vouches for none of its launches."""

    def __init__(self, live: Live, library: Library, sightings: Sightings, name: str) -> None:
        self._live, self._library, self.sightings = live, library, sightings
        self.run = Run(VERSION, name)
        self.launched: dict[str, int] = {}  # in the latest attempt: how often each kernel was looked at
        self.tiles: set[int] = set()  # and their sides
        self._pending = Run(VERSION, name)
        self._values: dict[str, bytes] = {}
        self._doubt = 0.0
        self._looked_at: set[Any] = set()

    def begin(self, doubt: float) -> None:
        """Start an attempt. With no `doubt`, its input is the library's own."""
        self._pending, self._values, self._doubt, self.launched = Run(VERSION, self.run.name), {}, doubt, {}
        self._looked_at.clear()
        self.tiles = set()

    def accept(self) -> float:
        """Keep what the last attempt showed, and say how much of that was new."""
        pending, run, known = self._pending, self.run, self.sightings.kernels
        gain = sum(
            worth(seen.traits - (known[seen.kernel].traits if seen.kernel in known else set()))
            for seen in pending.sightings
        )
        self.sightings.store(self._values)
        self.sightings.take_in(pending)
        run.kernels += pending.kernels
        run.sightings += pending.sightings
        run.first_seen |= pending.first_seen
        run.faults |= pending.faults
        run.unsaved |= pending.unsaved
        return gain

    def carry_out(self, launch: LiveLaunch, options: RunOptions) -> None:
        """It goes on past a fault, as a GPU would, so that the kernels which come later are seen too."""
        __tracebackhide__ = True
        unchecked = replace(options, checks=False, observers=())
        outline = (launch.kernel.key, launch.grid, tuple(launch.arguments))
        is_ours = any(file in self._library.files for file, _ in lines_of(launch.kernel.ir))
        if not is_ours or self._live.chooser.in_trial or not math.prod(launch.grid) or outline in self._looked_at:
            return launch.run(unchecked)
        self._looked_at.add(outline)
        self.tiles |= launch.executable.module.sides
        has_run = False
        try:
            key, call = self._describe(launch)
            self.launched[key] = self.launched.get(key, 0) + 1
            nbytes = sum(content.size for content in launch.memory.values())
            if not self._doubt and nbytes <= TIMED_BYTES:
                self._note_first(key, call, launch)
            if nbytes > CHECKED_BYTES or math.prod(launch.grid) > CHECKED_PROGRAMS:
                raise CannotSave(f"its launches take more than {CHECKED_BYTES >> 20} MiB, and none could be shrunk")
            if self.launched[key] <= _LOOKS_IN_ONE_RUN:
                before = [content.copy() for content in launch.memory.values()]
                has_run = self._look_at(key, call, launch, before, options)
        except CannotSave as why:
            self._pending.unsaved[launch.identity] = str(why)
        if not has_run:
            launch.run(unchecked)

    def _describe(self, launch: LiveLaunch) -> tuple[str, LaunchCall]:
        saved = replace(launch, memory=dict.fromkeys(launch.memory, np.empty(0, np.uint8))).saved(self._live.compiler)
        key = key_of(saved.source)
        if key not in self.sightings.kernels and all(kernel.key != key for kernel in self._pending.kernels):
            function = self._live.compiler.origins[launch.kernel.key].function.fn
            places = [place for place in lines_of(launch.kernel.ir) if place[0] in self._library.files]
            self._pending.kernels.append(describe_kernel(saved, function, min(places), self._library))
        return key, saved.call

    def _note_first(self, key: str, call: LaunchCall, launch: LiveLaunch) -> None:
        if key in self._pending.first_seen or ((known := self.sightings.kernels.get(key)) and known.first_seen):
            return
        by_use = {Use.NONE: Role.INPUT, Use.READ: Role.INPUT, Use.WRITE: Role.OUTPUT}
        roles = [by_use.get(launch.uses[buffer], Role.UPDATED) for buffer in launch.memory]
        with contextlib.suppress(CannotSave):
            self._pending.first_seen[key], values = fix_launch(call, [*launch.memory.values()], roles, is_timed=True)
            self._values |= values

    def _look_at(
        self, key: str, call: LaunchCall, launch: LiveLaunch, before: list[np.ndarray], options: RunOptions
    ) -> bool:
        """Run it with every check. False if it faults, and is then still to be run."""
        traits, roles = Traits(launch), Roles()
        try:
            launch.run(replace(options, checks=True, observers=[traits, roles]))
        except KernelFault as fault:
            if not self._doubt:
                where = f"{fault.file}:{fault.line}"
                self._pending.faults[key] = f"{fault.finding.kind} at {where}: {describe(fault.finding)}"
            if fault.finding.kind in (FaultKind.TIMEOUT, FaultKind.DEADLOCK):
                raise
            for content, old in zip(launch.memory.values(), before, strict=True):
                content[...] = old
            return False
        if self._is_wanted(key, found := traits.all(), traits.work):
            try:
                fixed, values = fix_launch(call, before, [*map(roles.of, launch.memory.values())], is_timed=False)
            except CannotSave as why:
                self._pending.unsaved[launch.identity] = str(why)
                return True
            self._pending.sightings.append(Sighting(key, fixed, frozenset(found), traits.work, self._doubt))
            self._values |= values
        return True

    def _is_wanted(self, key: str, traits: set[str], work: int) -> bool:
        known = self.sightings.kernels.get(key)
        earlier = [
            *(known.sightings if known else ()),
            *(seen for seen in self._pending.sightings if seen.kernel == key),
        ]
        if len(earlier) < 3:  # one may turn out to be of no use, as when all its results are zero
            return True
        new = traits.difference(*(seen.traits for seen in earlier))
        is_cheaper = _CHEAPER * work < min(seen.work for seen in earlier)
        return len(earlier) < _MOST_SIGHTINGS and (worth(new) >= _LEAST_WORTH or is_cheaper)
