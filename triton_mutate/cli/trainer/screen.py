"""What `mutate train` shows."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path

from rich.markdown import Markdown
from rich.text import Text

from triton_mutate.base.text import printable
from triton_mutate.cli.display import Display
from triton_mutate.cli.trainer.debug_view import KEYS as DEBUG_KEYS
from triton_mutate.cli.trainer.debug_view import DebugView
from triton_mutate.grader.grade import Result
from triton_mutate.grader.verdict import Outcome, Task
from triton_mutate.mutator.exercises.readme import task_of
from triton_mutate.mutator.trainer.exercise import Exercise
from triton_mutate.mutator.trainer.lessons import lesson_pages
from triton_mutate.mutator.trainer.progress import Progress, State, read_progress

_KEYS = "[d]ebug  [h]int  [t]opic's lesson  [l]ist  [s]kip  [r]eset  [q]uit"
_SIGNS = {State.PASSED: ("+", "green"), State.SKIPPED: ("s", "yellow"), State.OPEN: (".", "dim")}


@dataclass(frozen=True)
class Step:
    topic: str
    exercise: Exercise
    lacks_gpu: bool  # it cannot pass on this machine

    @property
    def name(self) -> str:
        return "write " * (self.exercise.entry.task is Task.WRITE) + self.exercise.entry.op


def states_of(steps: list[Step], progress: Progress) -> list[State]:
    return [progress.on(step.exercise.entry.id).state for step in steps]


class Screen:
    def __init__(self, folder: Path, steps: list[Step]) -> None:
        self._folder, self._steps, self._display = folder, steps, Display()
        self._console = self._display.console

    def show_course(self, here: int) -> None:
        console, progress = self._console, read_progress(self._folder)
        console.clear()
        for topic, group in itertools.groupby(enumerate(self._steps), lambda pair: pair[1].topic):
            rows = [Text()]
            for index, step in group:
                work = progress.on(step.exercise.entry.id)
                sign, style = (
                    (">", "bold") if index == here else ("~", "green") if work.estimated else _SIGNS[work.state]
                )
                part = Text(f"{sign}\N{NO-BREAK SPACE}{step.name}{'*' * step.lacks_gpu}  ", style)
                rows += [Text()] * (len(rows[-1]) + len(part) > console.width - 12)
                rows[-1] += part
            for number, row in enumerate(rows):
                console.print(Text(f"{'' if number else topic:<11}", "bold"), row)
        ports = "  * needs a GPU, and blocks nothing" * any(step.lacks_gpu for step in self._steps)
        console.print("\n> here  + passed  ~ done, by an estimate  s skipped  . to do" + ports, markup=False)
        console.print("Any other key goes back. `mutate train TOPIC` starts at a topic.")

    def show_exercise(self, here: int, graded: tuple[bytes, Result] | None, note: str, is_estimated_done: bool) -> None:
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
            self._result(step.exercise, *graded, work.hints, is_estimated_done)
            self._footer(note, "[n]ext  " * (work.state is State.PASSED or step.lacks_gpu) + _KEYS)

    def show_lesson(self, here: int, page: int, result: Result | None, note: str) -> None:
        step, console = self._steps[here], self._console
        pages = lesson_pages(step.topic)
        with console:
            console.clear()
            console.print(Text(f"Lesson: {step.topic}", "bold"), Text(f"(page {page + 1} of {len(pages)})", "dim"))
            console.print(Markdown(pages[page], code_theme="ansi_dark"), soft_wrap=False, width=min(console.width, 100))
            verdict = (
                f"(now {' '.join(filter(None, [result.verdict.verdict.upper(), result.verdict.reason]))})"
                if result
                else ""
            )
            console.print(
                Text(f"\nThen edit {printable(os.path.relpath(step.exercise.file))}  {verdict}".rstrip(), "dim")
            )
            following = "next page" if page + 1 < len(pages) else "to the exercise"
            self._footer(note, f"[space] {following}  " + "[b]ack  " * bool(page) + "[h]int  [l]ist  [q]uit", gap=False)

    def show_debugger(self, view: DebugView) -> None:
        with self._console as console:
            console.clear()
            console.print(Text(printable("\n".join(view.lines(console.width)))))
            self._footer(view.note, DEBUG_KEYS)

    def _footer(self, note: str, keys: str, gap: bool = True) -> None:
        if note:
            self._console.print(Text(f"\n{printable(note)}", "yellow"), soft_wrap=False)
        line = Text("\n" * gap + keys)
        line.highlight_regex(r"\[\S+\]", "bold cyan")
        self._console.print(line, soft_wrap=False)

    def say_goodbye(self) -> None:
        self._console.print("\nYour progress is saved. `mutate train` goes on from here.")

    def _task(self, step: Step, place: str) -> None:
        exercise, row = step.exercise, self._display.row
        self._console.print(Text(f"{step.topic}: {step.name}", "bold"), Text(f"({place})", "dim"))
        row("edit", f"{os.path.relpath(exercise.file)} (its contract is in README.md)")
        row("task", task_of(exercise.entry).replace("`", ""))
        if step.lacks_gpu:
            row("no GPU", "A port is judged by its speed. It cannot pass here, and it does not block the course.")
        self._console.print()

    def _result(self, exercise: Exercise, source: bytes, result: Result, hints: int, is_estimated_done: bool) -> None:
        self._display.result(result, "fix.py", source)
        if result.diagnosis and result.diagnosis.has_run:
            self._display.row("inside", 'Press d for the debugger, or put print("x", x) in the kernel.')
        if is_estimated_done:
            self._display.row("done", "By the estimate, which is near the seed's. Only a GPU can confirm that.")
        if result.verdict.verdict is Outcome.PASS or is_estimated_done:
            self._console.print()
            self._console.print(Markdown(exercise.solution, hyperlinks=False), soft_wrap=False)
            return
        for number, hint in enumerate(exercise.hints[:hints], 1):
            self._display.row(f"hint {number}", hint)
