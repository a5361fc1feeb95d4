"""Keeps the start of what a launcher prints, for a person who is debugging it."""

import contextlib
import io
from collections.abc import Iterator

from triton_mutate.base import limits
from triton_mutate.capture.trace import bounded
from triton_mutate.grader.sandbox.protocol import Printed

_CUT = "\n... (cut short)"


def refuse_breakpoint(*args: object, **kwargs: object) -> None:
    raise RuntimeError("a launcher runs in a sandbox, where `breakpoint()` has no terminal; `print` works there")


class Prints(io.TextIOBase):
    def __init__(self, wanted: bool) -> None:
        self._wanted, self._text = wanted, ""

    def write(self, text: str) -> int:
        self._text += text[: limits.MESSAGE_CHARACTERS - len(self._text)]
        return len(text)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        self._text = ""
        with contextlib.ExitStack() as stack:
            if self._wanted:
                stack.enter_context(contextlib.redirect_stdout(self))
                stack.enter_context(contextlib.redirect_stderr(self))
            yield

    def take(self) -> list[Printed]:
        text = self._text[: -len(_CUT)] + _CUT if len(self._text) == limits.MESSAGE_CHARACTERS else self._text
        self._text = ""
        return [Printed(bounded(text))] * self._wanted
