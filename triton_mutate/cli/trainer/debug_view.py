"""The debugger within `mutate train`: why it fails, and the kernel step by step."""

import os
from collections.abc import Iterator
from pathlib import Path

from triton_mutate.base.errors import CannotSimulate, UsageError
from triton_mutate.base.outputs import check_output
from triton_mutate.base.storage import write_atomically
from triton_mutate.cli.trainer.events import LEFT, RIGHT
from triton_mutate.debugger import text
from triton_mutate.debugger.page import is_page
from triton_mutate.debugger.session import Debugger
from triton_mutate.debugger.state import visits_of
from triton_mutate.debugger.tape import Step

KEYS = "[n]ext  [b]ack  [0-9] line  [p]rogram  [v]ariables  [w]hy  [o] page  [q] leave"
_CONTEXT = 1  # lines of source on each side of the step


class DebugView:
    def __init__(self, debugger: Debugger, page: Path) -> None:
        self._debugger, self._page = debugger, page
        self._step: Step | None = None  # None while the why is shown
        self._shows_all = False
        self._digits = self.note = ""

    def press(self, key: str) -> None:
        digits, self._digits, self.note = self._digits, "", ""
        try:
            if key.isascii() and key.isdigit():
                self._digits = (digits + key)[:7]
                self.note = f"Go to line {self._digits}, with Enter."
            elif key in ("\n", "\r") and digits:
                self._go_to_line(int(digits))
            else:
                self._act(key)
        except (UsageError, CannotSimulate) as error:
            self.note = str(error)

    def _act(self, key: str) -> None:
        if key == "w":
            self._step = None
        elif key == "o":
            check_output(self._page, "a debugger's page", is_page)
            write_atomically(self._page, self._debugger.html(start=self._step).encode())
            self.note = f"Open {os.path.relpath(self._page)} in a browser."
        elif key in ("n", RIGHT, "b", LEFT):
            self._move(1 if key in ("n", RIGHT) else -1)
        elif key == "p":
            step = self._step or self._debugger.start()
            programs = step.tape.launch.programs
            following = programs[(programs.index(step.tape.program) + 1) % len(programs)]
            self._step = self._debugger.step_beside(step, following)
        elif key == "v":
            self._shows_all, self._step = not self._shows_all, self._step or self._debugger.start()

    def _move(self, by: int) -> None:
        """From the why, next goes to the program's first step, and back to the step that the why ends with."""
        if self._step is None:
            start = self._debugger.start()
            self._step = start.tape.steps[0] if by > 0 else start
        elif 0 <= (number := self._step.number + by) < len(self._step.tape.steps):
            self._step = self._step.tape.steps[number]
        else:
            self.note = f"This is the program's {'last' if by > 0 else 'first'} step."

    def _go_to_line(self, line: int) -> None:
        """On that line already, go to its next trip."""
        if (step := self._step) and (visits := visits_of([one for one in step.tape.steps if one.covers(line)])):
            self._step = next((one for one in visits if one.number > step.number), visits[0])
        else:
            self._step = self._debugger.at(line).step

    def lines(self, width: int) -> Iterator[str]:
        debugger, why = self._debugger, self._debugger.why()
        if (step := self._step) is None:
            yield from (*text.wrapped(f"On {debugger.title}", width), "")
            yield from text.why_lines(why, width)
            if origin := debugger.nan_origin():
                yield from text.wrapped(origin.describe(), width, hanging="")
            return
        # The source comes last, so that it stays on a small screen.
        yield from text.state_lines(debugger.state(step), width, text.focus_of(why, step), brief=not self._shows_all)
        yield from ("", *text.wrapped(f"{text.step_heading(step)}:", width))
        source, first = debugger.source(step.mark.file), max(step.mark.line - _CONTEXT, 1)
        for number, code in enumerate(source[first - 1 : step.mark.last_line + _CONTEXT], first):
            row = f"{'>' if step.covers(number) else ' '}{number:>4} {code}"
            yield row if step.covers(number) else row[:width]
