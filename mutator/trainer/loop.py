"""`mutate train`: show the task, regrade on every save, and answer single keys."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path

from rich.markdown import Markdown
from rich.text import Text

from triton_mutate.grader.candidate import of_exercise, read_source
from triton_mutate.grader.display import Display
from triton_mutate.grader.grading import Extras, Grader, Result
from triton_mutate.grader.manifest import read_manifest
from triton_mutate.grader.reproducer import save_script
from triton_mutate.grader.terminal import printable
from triton_mutate.grader.verdict import Outcome, UsageError
from triton_mutate.mutator.exercises.readme import task_of
from triton_mutate.mutator.trainer.events import ENDED, SAVED, listening
from triton_mutate.mutator.trainer.exercise import Exercise
from triton_mutate.mutator.trainer.progress import State, changing_progress, read_progress

_SIGNS = {State.PASSED: ("+", "green"), State.SKIPPED: ("s", "yellow"), State.OPEN: (".", "dim")}


class Trainer:
    def __init__(self, folder: Path, grader: Grader) -> None:
        self._folder, self._grader, self._display = folder, grader, Display()
        self._console = self._display.console
        entries, course = read_manifest(folder), read_progress(folder).course
        if missing := [lesson.id for lesson in course if lesson.id not in entries]:
            raise UsageError(f"the manifest in {folder} has lost the course's exercise {missing[0]}")
        self._exercises = [Exercise(folder, entries[lesson.id]) for lesson in course]
        self._topics = [lesson.topic for lesson in course]
        self._index = 0
        self._graded: tuple[bytes, Result] | None = None
        self._note = ""

    @property
    def _exercise(self) -> Exercise:
        return self._exercises[self._index]

    def run(self, topic: str | None = None) -> None:
        progress, ids = read_progress(self._folder), [each.entry.id for each in self._exercises]
        if topic and topic.lower() not in self._topics:
            raise UsageError(f"unknown topic {topic!r}; the topics are {', '.join(dict.fromkeys(self._topics))}")
        within = [index for index, name in enumerate(self._topics) if topic and name == topic.lower()]
        starts = [index for index in within if progress.on(ids[index]).state is not State.PASSED] + within
        keys: dict[str, Callable[[], None]] = {
            SAVED: self._grade,
            "h": self._hint,
            "l": self._list,
            "s": self._skip,
            "n": self._next,
            "r": self._reset,
        }
        with listening(self._folder) as events:
            self._go_to(starts[0] if starts else ids.index(progress.current) if progress.current in ids else 0)
            while (event := events.get()) not in ("q", ENDED):
                try:
                    keys.get(event, self._draw)()
                except (UsageError, OSError) as error:
                    self._note = str(error)
                    self._draw()
        self._console.print("\nYour progress is saved. `mutate train` goes on from here.")

    def _go_to(self, index: int) -> None:
        self._index, self._graded, self._note = index, None, ""
        with changing_progress(self._folder) as progress:
            progress.current = self._exercise.entry.id
        if not self._exercise.file.exists():
            self._exercise.reset()
        self._grade(is_attempt=False)

    def _grade(self, is_attempt: bool = True) -> None:
        exercise = self._exercise
        source = read_source(exercise.file) if exercise.file.exists() else b""
        if is_attempt and (not source or (self._graded and self._graded[0] == source)):
            return  # an editor is in the midst of saving, or has saved another exercise
        self._graded, self._note = None, ""
        self._draw()
        result = self._grader.examine(of_exercise(source, exercise.entry, self._folder), extras=Extras(diagnose=True))
        self._graded = source, result
        repeated = exercise.note(source, result.verdict)
        self._note = (
            f"You have tried this before: it is the same code as attempt {repeated}." if repeated and is_attempt else ""
        )
        if result.diagnosis and result.diagnosis.script:
            save_script(result.diagnosis.script, exercise.file.with_name("repro.py"))
        self._draw()

    def _hint(self) -> None:
        self._exercise.take_hint()
        self._draw()

    def _reset(self) -> None:
        copy = self._exercise.reset()
        self._grade(is_attempt=False)
        self._note = (
            f"Your version is kept as {os.path.relpath(copy)}." if copy else "The file was already as it began."
        )
        self._draw()

    def _skip(self) -> None:
        with changing_progress(self._folder) as progress:
            work = progress.on(self._exercise.entry.id)
            work.state = State.SKIPPED if work.state is State.OPEN else work.state
        self._next()

    def _next(self) -> None:
        progress = read_progress(self._folder)
        states = [progress.on(each.entry.id).state for each in self._exercises]
        if states[self._index] is State.OPEN and not self._lacks_gpu(self._exercise):
            self._note = "This one does not pass yet. Press s to skip it."
            return self._draw()
        later, earlier = range(self._index + 1, len(states)), range(self._index)
        ahead = [index for index in later if states[index] is not State.PASSED]
        left = [
            index
            for index in earlier
            if states[index] is not State.PASSED and not self._lacks_gpu(self._exercises[index])
        ]
        if ahead or left:
            return self._go_to((ahead + left)[0])
        self._note = (
            "That was the last one. You have finished the course."
            if states[self._index] is not State.SKIPPED
            else "Only this one is left."
        )
        return self._draw()

    def _lacks_gpu(self, exercise: Exercise) -> bool:
        return exercise.entry.task.needs_gpu and not self._grader.gpu

    def _list(self) -> None:
        progress = read_progress(self._folder)
        self._console.clear()
        for topic, group in itertools.groupby(enumerate(self._exercises), lambda pair: self._topics[pair[0]]):
            parts = []
            for index, exercise in group:
                sign, style = (">", "bold") if index == self._index else _SIGNS[progress.on(exercise.entry.id).state]
                parts.append(
                    Text(f"{sign}\N{NO-BREAK SPACE}{exercise.entry.op}{'*' * self._lacks_gpu(exercise)}", style)
                )
            for number, line in enumerate(Text("  ").join(parts).wrap(self._console, self._console.width - 12)):
                self._console.print(Text(f"{'' if number else topic:<11}", "bold"), line)
        self._console.print(
            "\n> here  + passed  s skipped  . to do  * needs a GPU, and does not block the course", markup=False
        )
        self._console.print("Any other key goes back. `mutate train TOPIC` starts at a topic.")

    def _draw(self) -> None:
        exercise, console, progress = self._exercise, self._console, read_progress(self._folder)
        passed = sum(progress.on(each.entry.id).state is State.PASSED for each in self._exercises)
        path, work = os.path.relpath(exercise.file), progress.on(exercise.entry.id)
        with console:  # one write, so that the screen does not flicker
            console.clear()
            place = f"{self._index + 1} of {len(self._exercises)}, {passed} passed"
            console.print(Text(f"{self._topics[self._index]}: {exercise.entry.op}", "bold"), Text(f"({place})", "dim"))
            self._display.row("edit", f"{path} (its contract is in README.md)")
            self._display.row("task", task_of(exercise.entry).replace("`", ""))
            if self._lacks_gpu(exercise):
                self._display.row(
                    "no GPU", "This is a speed exercise. It cannot pass here, and it does not block the course."
                )
            console.print()
            if not self._graded:
                console.print("Grading...")
                return
            source, result = self._graded
            self._display.result(result, "fix.py", source)
            if result.verdict.verdict is Outcome.PASS:
                console.print()
                console.print(Markdown(exercise.solution, hyperlinks=False), soft_wrap=False)
            for number, hint in enumerate(
                exercise.hints[: work.hints] if result.verdict.verdict is not Outcome.PASS else (), 1
            ):
                self._display.row(f"hint {number}", hint)
            if self._note:
                console.print(Text(f"\n{printable(self._note)}", "yellow"), soft_wrap=False)
            may_go_on = work.state is State.PASSED or self._lacks_gpu(exercise)
            keys = ["next"] * may_go_on + ["hint", "list", "skip", "reset", "quit"]
            console.print(
                Text.assemble("\n", *(part for key in keys for part in ((f"[{key[0]}]", "bold cyan"), f"{key[1:]}  ")))
            )
