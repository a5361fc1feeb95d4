"""The debugger: the questions that can be asked of one run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from triton_mutate.base.errors import UsageError
from triton_mutate.debugger.comparing import Comparison, Parting
from triton_mutate.debugger.launches import Launch, Run
from triton_mutate.debugger.nonfinite import Origin, first_unusual, origin_of
from triton_mutate.debugger.page import Page, render_page
from triton_mutate.debugger.questions import Fault
from triton_mutate.debugger.state import State, state_after, visits_of
from triton_mutate.debugger.tape import Step
from triton_mutate.debugger.tensors import Tensor
from triton_mutate.debugger.why import Source, Why, launch_text, why_element, why_fault
from triton_mutate.ir.marks import Event, Mark, mark_of
from triton_mutate.simulator.messages import describe

_PROGRAMS_TRIED = 32


@dataclass(eq=False, repr=False)
class Debugger:
    """Each method raises `UsageError` if what it is asked for is not there."""

    run: Run
    source: Source
    title: str  # what is being debugged
    outputs: Sequence[Tensor]  # the tensors to ask about by default, in order
    fault: Fault | None = None
    printed: Sequence[str] = ()  # by a repair; a script prints for itself
    headline: str = ""  # how it ended
    about: dict[str, Any] = field(default_factory=dict)  # such as the verdict and the case

    def why(self, index: Sequence[int] | int | None = None, tensor: str | None = None) -> Why:
        """By default, of the fault, or else of the first wrong element, the first NaN or the first element."""
        if index is None and tensor is None:
            return self._default_why
        chosen = self._tensor(tensor) if tensor else self._first_suspect()[0]
        element = self._suspects(chosen)[0] if index is None else _element(chosen, np.atleast_1d(index).tolist())
        return why_element(self.run, self.source, chosen, element)

    def at(
        self,
        line: int,
        program: Sequence[int] | int | None = None,
        trip: int | None = None,
        launch: int | None = None,
        near: Why | None = None,
    ) -> State:
        """The variables after a line has run. What is not given is as in `near`, by default the default `why`.

        `trip` counts the times that the program runs the line, from 0, or from the end if it is negative.
        """
        near = near or self.why()
        shown = [one.step for one in reversed(near.lines) if one.step and one.step.covers(line)]
        focus = near.last_step
        chosen = self._launch(launch, line, next(iter(shown), focus))
        shown = [step for step in shown if step.tape.launch is chosen]
        likely = [step.tape.program for step in (*shown, focus) if step and step.tape.launch is chosen]
        programs = [*likely[:1], *chosen.programs[:_PROGRAMS_TRIED], *chosen.programs[-1:]]
        if program is not None:
            programs = [self._program(chosen, program)]
        for group in (programs[:1], programs[1:]):
            for tape in chosen.tapes(group):
                if steps := visits_of([step for step in tape.steps if step.covers(line)]):
                    steps = [step for step in steps if step.place == steps[0].place]
                    default = next((step for step in shown if step in steps), steps[0])
                    return self.state(default if trip is None else _trip(steps, trip))
        if chosen.outcome.stop:
            raise UsageError(f"line {line} was not reached: the launch stops on line {chosen.outcome.stop.line}")
        who = f"program {program} does not run" if program is not None else "none of the first programs runs"
        raise UsageError(f"{who} line {line}" + ", as far as it was recorded" * chosen.tape(programs[0]).is_cut)

    def start(self, program: Sequence[int] | int | None = None, launch: int | None = None) -> Step:
        """The step to open at: the one that the default `why` ends with, or the last of another program."""
        focus = self.why().last_step
        if focus and program is None and launch is None:
            return focus
        chosen = self._launch(launch, None, focus)
        if not chosen.programs:
            raise UsageError(f"{launch_text(chosen)} has no programs")
        steps = chosen.tape(chosen.programs[0] if program is None else self._program(chosen, program)).steps
        if not steps:
            raise UsageError(f"the source of `{chosen.name}` is not known, so it has no lines to show")
        return next((step for step in reversed(steps) if focus and step.place == focus.place), steps[-1])

    def step_beside(self, step: Step, program: Sequence[int] | int) -> Step:
        """The same run of the same line in another program, or as near to that as it comes."""
        launch = step.tape.launch
        steps = launch.tape(self._program(launch, program)).steps or [step]
        alike = [other for other in steps if other.mark == step.mark]
        return next((other for other in alike if other.trips == step.trips), (alike or steps)[-1])

    def state(self, step: Step) -> State:
        return state_after(step, self.source)

    def nan_origin(self) -> Origin | None:
        """Where the first NaN or infinity among the outputs was made, unless it is expected there."""
        for tensor in self.outputs:
            unusual = first_unusual(tensor.array(self.run.content(tensor)), tensor.wrong)
            if unusual.size and (origin := origin_of(self.run, tensor, unusual)):
                return origin
        return None

    def against(self, other: "Debugger") -> Parting | None:
        """Where this first parts from another version on the same input. None if they agree."""
        return Comparison(self.run, other.run, self.source, other.source).first_parting()

    def breakpoints(self) -> list[Step]:
        """Each time that one of the first programs comes to a `breakpoint()`."""
        launches = [
            launch for launch in self.run.launches if Event.BREAKPOINT in {mark.event for mark in _marks(launch)}
        ]
        tapes = [tape for launch in launches for tape in launch.tapes(launch.programs[:_PROGRAMS_TRIED])]
        return [step for tape in tapes for step in tape.steps if step.is_breakpoint]

    def html(self, why: Why | None = None, start: Step | None = None) -> str:
        """One page that needs no other file. It opens with a `why`, at its last step or at `start`."""
        origin = self.nan_origin()
        remarks = list(filter(None, [self.headline, origin.describe() if origin else ""]))
        return render_page(
            Page(self.run, self.source, self.title, remarks, self.printed, self.outputs, why or self.why(), start)
        )

    def to_json(self, why: Why | None = None) -> dict[str, Any]:
        origin = self.nan_origin()
        launches = [
            {"kernel": launch.name, "grid": launch.grid, "lines": _lines(launch)} for launch in self.run.launches
        ]
        return self.about | {
            "why": (why or self.why()).to_json(),
            "nan_origin": origin and origin.to_json(),
            "printed": list(self.printed),
            "launches": launches,
        }

    @cached_property
    def _default_why(self) -> Why:
        if self.fault:
            return why_fault(self.run, self.source, self.fault)
        if (launches := self.run.launches) and (stop := launches[-1].outcome.stop):
            message = (
                f"{describe(stop.finding)}. The compiler drops that code, but the debugger keeps it, and cannot go on"
            )
            return why_fault(self.run, self.source, Fault(launches[-1], stop.finding, stop.file, stop.line, message))
        if not any(tensor.view.numel for tensor in self.outputs):
            return Why("no kernel writes anything", ())
        return why_element(self.run, self.source, *self._first_suspect())

    def _first_suspect(self) -> tuple[Tensor, int]:
        outputs = [tensor for tensor in self.outputs if tensor.view.numel]
        if not outputs:
            raise UsageError("no kernel writes anything, so name a tensor")
        wrong = (tensor for tensor in outputs if tensor.wrong is not None and tensor.wrong.any())
        unusual = (tensor for tensor in outputs if self._suspects(tensor)[1:])
        tensor = next(wrong, None) or next(unusual, outputs[0])
        return tensor, self._suspects(tensor)[0]

    def _suspects(self, tensor: Tensor) -> list[int]:
        """The first wrong element, or the first that is not finite; and always the very first."""
        if tensor.wrong is not None:
            return [*np.flatnonzero(tensor.wrong)[:1].tolist(), 0]
        return [*first_unusual(tensor.array(self.run.content(tensor)))[:1].tolist(), 0]

    def _tensor(self, name: str) -> Tensor:
        tensors = [*self.outputs, *reversed(self.run.tensors)]
        if found := next((tensor for tensor in tensors if name in (tensor.name, *tensor.name.split("|"))), None):
            return found
        names = ", ".join(dict.fromkeys(tensor.name for tensor in tensors))
        raise UsageError(f"there is no tensor called {name!r}; there are {names}")

    def _launch(self, number: int | None, line: int | None, focus: Step | None) -> Launch:
        launches = self.run.launches
        if number is not None and not -len(launches) <= number < len(launches):
            raise UsageError(f"there is no launch {number}; they are numbered 0 to {len(launches) - 1}")
        likely = (
            [*([focus.tape.launch] if focus else []), *reversed(launches)] if number is None else [launches[number]]
        )
        for launch in likely:
            if line is None or any(mark.line <= line <= mark.last_line for mark in _marks(launch)):
                return launch
        lines = sorted({one for launch in likely for one in _lines(launch)})
        raise UsageError(f"no kernel has a statement on line {line}; those are on {', '.join(map(str, lines[:200]))}")

    def _program(self, launch: Launch, program: Sequence[int] | int) -> int:
        """One number counts all the programs, with axis 0 the fastest."""
        ids = np.atleast_1d(program).tolist()
        fits = len(ids) == 1 or (
            len(ids) <= 3 and all(0 <= at < size for at, size in zip(ids, launch.grid, strict=False))
        )
        if not fits or (number := launch.program_at(ids)) not in launch.programs:
            held = "" if launch.options.only is None else ", of which only the one at fault could be run"
            raise UsageError(f"there is no program {','.join(map(str, ids))} in {launch_text(launch)}{held}")
        return number


def _marks(launch: Launch) -> list[Mark]:
    return list(filter(None, map(mark_of, launch.kernel.module.ops)))


def _lines(launch: Launch) -> list[int]:
    return sorted({mark.line for mark in _marks(launch)})


def _element(tensor: Tensor, index: list[int]) -> int:
    """One number is also an index into the flattened tensor."""
    shape = tensor.view.shape if len(index) != 1 else (tensor.view.numel,)
    if len(index) != len(shape) or not all(-size <= at < size for at, size in zip(index, shape, strict=True)):
        raise UsageError(f"{tensor.name} has shape {list(tensor.view.shape)}, and so no element {index}")
    return int(np.ravel_multi_index(tuple(index), shape, mode="wrap"))


def _trip(steps: list[Step], trip: int) -> Step:
    if not -len(steps) <= trip < len(steps):
        count = "once" if len(steps) == 1 else f"{len(steps)} times"
        raise UsageError(f"that program runs line {steps[0].mark.line} {count}, so there is no trip {trip}")
    return steps[trip]
