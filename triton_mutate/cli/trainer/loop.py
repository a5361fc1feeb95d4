"""`mutate train`: show the task, regrade on every save, and answer single keys."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from triton_mutate.base.errors import UsageError
from triton_mutate.cli.trainer.debug_view import DebugView
from triton_mutate.cli.trainer.events import ENDED, LEFT, SAVED, listening
from triton_mutate.cli.trainer.screen import Screen, Step, states_of
from triton_mutate.grader.debug import debug_candidate
from triton_mutate.grader.feedback.reproducer import save_script
from triton_mutate.grader.formats.candidate import of_exercise, read_source
from triton_mutate.grader.formats.manifest import read_manifest
from triton_mutate.grader.grade import Extras, Grader, Result
from triton_mutate.grader.verdict import Task
from triton_mutate.mutator.trainer.exercise import Exercise
from triton_mutate.mutator.trainer.lessons import lesson_pages
from triton_mutate.mutator.trainer.progress import State, Work, changing_progress, read_progress


class Trainer:
    def __init__(self, folder: Path, grader: Grader) -> None:
        self._folder, self._grader = folder, grader
        entries, course = read_manifest(folder), read_progress(folder).course
        if missing := [lesson.id for lesson in course if lesson.id not in entries]:
            raise UsageError(f"the manifest in {folder} has lost the course's exercise {missing[0]}")
        self._steps = [
            Step(
                lesson.topic, Exercise(folder, entry := entries[lesson.id]), entry.task is Task.PORT and not grader.gpu
            )
            for lesson in course
        ]
        self._screen = Screen(folder, self._steps)
        self._index = 0
        self._graded: tuple[bytes, Result] | None = None
        self._note, self._is_estimated_done = "", False
        self._page: int | None = None  # of the topic's lesson, while that is shown
        self._debugging: DebugView | None = None

    @property
    def _step(self) -> Step:
        return self._steps[self._index]

    @property
    def _exercise(self) -> Exercise:
        return self._step.exercise

    def run(self, topic: str | None = None, notice: str = "") -> None:
        """`notice` is shown under the first verdict."""
        start = self._start_of(topic.lower()) if topic else self._where_it_was_left()
        keys: dict[str, Callable[[], None]] = {
            SAVED: self._grade,
            "d": self._debug,
            "h": self._hint,
            "t": self._teach,
            "l": self._list,
            "s": self._skip,
            "n": self._next,
            "r": self._reset,
        }
        with listening(self._folder) as events:
            self._go_to(start)
            if notice:
                self._note = notice
                self._draw()
            while (event := events.get()) != ENDED and (event != "q" or self._debugging):
                try:
                    if not self._is_taken(event, event in keys):
                        keys.get(event, self._draw)()
                except (UsageError, OSError) as error:
                    self._note = str(error)
                    self._draw()
        self._screen.say_goodbye()

    def _is_taken(self, event: str, is_command: bool) -> bool:
        """Whether the debugger or a lesson has used an event. A save closes either."""
        if event == SAVED:
            return False
        if self._debugging and event in ("q", "d", "\x1b"):
            self._debugging = None
        elif self._debugging:
            self._debugging.press(event)
        elif self._page is not None and not is_command:
            page = max(self._page + (-1 if event in ("b", LEFT) else 1), 0)
            self._page = page
            if page == len(lesson_pages(self._step.topic)):
                self._close_lesson()
        else:
            self._close_lesson()
            return False
        self._draw()
        return True

    def _close_lesson(self) -> None:
        if self._page is not None:
            self._page = None
            with changing_progress(self._folder) as progress:
                progress.topics_read = list(dict.fromkeys([*progress.topics_read, self._step.topic]))

    def _start_of(self, topic: str) -> int:
        """The topic's first exercise that has not passed, or else its first."""
        within = [index for index, step in enumerate(self._steps) if step.topic == topic]
        if not within:
            topics = ", ".join(dict.fromkeys(step.topic for step in self._steps))
            raise UsageError(f"unknown topic {topic!r}; the topics are {topics}")
        states = states_of(self._steps, read_progress(self._folder))
        return next((index for index in within if states[index] is not State.PASSED), within[0])

    def _where_it_was_left(self) -> int:
        current = read_progress(self._folder).current
        return next((index for index, step in enumerate(self._steps) if step.exercise.entry.id == current), 0)

    def _go_to(self, index: int) -> None:
        self._index, self._graded, self._note = index, None, ""
        with changing_progress(self._folder) as progress:
            progress.current, topic = self._exercise.entry.id, self._step.topic
            ids = (step.exercise.entry.id for step in self._steps if step.topic == topic)
            is_new = topic not in progress.topics_read and all(progress.work.get(id, Work()) == Work() for id in ids)
        self._page = 0 if is_new and lesson_pages(topic) else None
        if not self._exercise.file.exists():
            self._exercise.reset()
        self._grade(is_attempt=False)

    def _grade(self, is_attempt: bool = True) -> None:
        exercise = self._exercise
        source = read_source(exercise.file) if exercise.file.exists() else b""
        if is_attempt and (not source or (self._graded and self._graded[0] == source)):
            return  # an editor is in the midst of saving, or has saved another exercise
        self._graded, self._note, self._debugging = None, "", None
        if is_attempt:
            self._close_lesson()
        self._draw()
        result = self._grader.grade(of_exercise(source, exercise.entry, self._folder), extras=Extras(diagnose=True))
        self._graded = source, result
        self._is_estimated_done = exercise.is_estimated_done(self._grader, result.verdict)
        repeated = exercise.note(source, result.verdict, self._is_estimated_done)
        self._note = (
            f"You have tried this before: it is the same code as attempt {repeated}." if repeated and is_attempt else ""
        )
        if result.diagnosis and result.diagnosis.script:
            save_script(result.diagnosis.script, exercise.file.with_name("repro.py"))
        self._draw()

    def _hint(self) -> None:
        self._exercise.take_hint(partial(self._exercise.is_right, self._grader))
        self._draw()

    def _teach(self) -> None:
        self._page = 0 if lesson_pages(self._step.topic) else None
        self._draw()

    def _debug(self) -> None:
        exercise, self._note = self._exercise, "Opening the debugger..."
        self._draw()
        result = debug_candidate(self._grader, of_exercise(read_source(exercise.file), exercise.entry, self._folder))
        found, self._note = result.debugging, ""
        if found and found.debugger:
            self._debugging = DebugView(found.debugger, exercise.file.with_name("debug.html"))
        else:
            self._note = f"There is nothing to step through: {found.problem if found else result.verdict.message}"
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
        states = states_of(self._steps, read_progress(self._folder))
        if states[self._index] is State.OPEN and not self._step.lacks_gpu:
            self._note = "This one does not pass yet. Press s to skip it."
            return self._draw()
        later, earlier = range(self._index + 1, len(states)), range(self._index)
        ahead = [index for index in later if states[index] is not State.PASSED]
        left = [index for index in earlier if states[index] is not State.PASSED and not self._steps[index].lacks_gpu]
        if ahead or left:
            return self._go_to((ahead + left)[0])
        self._note = (
            "That was the last one. You have finished the course."
            if states[self._index] is not State.SKIPPED
            else "Only this one is left."
        )
        return self._draw()

    def _list(self) -> None:
        self._screen.show_course(self._index)

    def _draw(self) -> None:
        if self._debugging:
            self._screen.show_debugger(self._debugging)
        elif self._page is not None:
            self._screen.show_lesson(self._index, self._page, self._graded[1] if self._graded else None, self._note)
        else:
            self._screen.show_exercise(self._index, self._graded, self._note, self._is_estimated_done)
