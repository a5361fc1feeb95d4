"""What `mutate train` shows."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path

from rich.markdown import Markdown
from rich.text import Text

from triton_mutate.base.text import printable
from triton_mutate.cli.display import Display
from triton_mutate.grader.grade import Result
from triton_mutate.grader.verdict import Outcome
from triton_mutate.mutator.exercises.readme import task_of
from triton_mutate.mutator.trainer.exercise import Exercise
from triton_mutate.mutator.trainer.progress import Progress, State, read_progress

_SIGNS = {State.PASSED: ("+", "green"), State.SKIPPED: ("s", "yellow"), State.OPEN: (".", "dim")}


@dataclass(frozen=True)
class Step:
    topic: str
    exercise: Exercise
    lacks_gpu: bool  # it cannot pass on this machine


def states_of(steps: list[Step], progress: Progress) -> list[State]:
    return [progress.on(step.exercise.entry.id).state for step in steps]


class Screen:
    def __init__(self, folder: Path, steps: list[Step]) -> None:
        self._folder, self._steps, self._display = folder, steps, Display()
        self._console = self._display.console

    def show_course(self, here: int) -> None:
        console, states = self._console, states_of(self._steps, read_progress(self._folder))
        console.clear()
        for topic, group in itertools.groupby(enumerate(self._steps), lambda pair: pair[1].topic):
            parts = []
            for index, step in group:
                sign, style = (">", "bold") if index == here else _SIGNS[states[index]]
                parts.append(Text(f"{sign}\N{NO-BREAK SPACE}{step.exercise.entry.op}{'*' * step.lacks_gpu}", style))
            for number, line in enumerate(Text("  ").join(parts).wrap(console, console.width - 12)):
                console.print(Text(f"{'' if number else topic:<11}", "bold"), line)
        console.print(
            "\n> here  + passed  s skipped  . to do  * needs a GPU, and does not block the course", markup=False
        )
        console.print("Any other key goes back. `mutate train TOPIC` starts at a topic.")

    def show_exercise(self, here: int, graded: tuple[bytes, Result] | None, note: str) -> None:
        """`graded` is a source and its result, or None while grading is under way."""
        step, console, progress = self._steps[here], self._console, read_progress(self._folder)
        work = progress.on(step.exercise.entry.id)
        with console:  # one write, so that the screen does not flicker
            console.clear()
            passed = states_of(self._steps, progress).count(State.PASSED)
            self._task(step, f"{here + 1} of {len(self._steps)}, {passed} passed")
            if not graded:
                console.print("Grading...")
                return
            self._result(step.exercise, *graded, work.hints)
            if note:
                console.print(Text(f"\n{printable(note)}", "yellow"), soft_wrap=False)
            keys = ["next"] * (work.state is State.PASSED or step.lacks_gpu) + ["hint", "list", "skip", "reset", "quit"]
            parts = (part for key in keys for part in ((f"[{key[0]}]", "bold cyan"), f"{key[1:]}  "))
            console.print(Text.assemble("\n", *parts))

    def say_goodbye(self) -> None:
        self._console.print("\nYour progress is saved. `mutate train` goes on from here.")

    def _task(self, step: Step, place: str) -> None:
        exercise, row = step.exercise, self._display.row
        self._console.print(Text(f"{step.topic}: {exercise.entry.op}", "bold"), Text(f"({place})", "dim"))
        row("edit", f"{os.path.relpath(exercise.file)} (its contract is in README.md)")
        row("task", task_of(exercise.entry).replace("`", ""))
        if step.lacks_gpu:
            row("no GPU", "This is a speed exercise. It cannot pass here, and it does not block the course.")
        self._console.print()

    def _result(self, exercise: Exercise, source: bytes, result: Result, hints: int) -> None:
        self._display.result(result, "fix.py", source)
        if result.verdict.verdict is Outcome.PASS:
            self._console.print()
            self._console.print(Markdown(exercise.solution, hyperlinks=False), soft_wrap=False)
            return
        for number, hint in enumerate(exercise.hints[:hints], 1):
            self._display.row(f"hint {number}", hint)
