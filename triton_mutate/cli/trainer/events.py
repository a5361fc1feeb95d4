"""Key presses and saves, as one stream."""

import contextlib
import os
import queue
import re
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from pathlib import Path

import watchfiles

from triton_mutate.grader.formats.paths import EXERCISE_FILE

SAVED, ENDED, LEFT, RIGHT = "saved", "\x04", "left", "right"
_ARROWS = {"C": RIGHT, "B": RIGHT, "D": LEFT, "A": LEFT}
_KEY = re.compile(r"\x1b[\[O][\d;]*([A-Za-z~])|.", re.DOTALL)  # an arrow or the like ends in a letter


@contextlib.contextmanager
def listening(folder: Path) -> Iterator["queue.SimpleQueue[str]"]:
    """Yields a queue of keys, arrows, `SAVED` and `ENDED`. It watches folders, so a save by rename counts too."""
    events: queue.SimpleQueue[str] = queue.SimpleQueue()
    stop, watching = threading.Event(), threading.Event()

    def watch() -> None:
        def is_exercise(change: object, path: str) -> bool:
            return os.path.basename(path) == EXERCISE_FILE

        options = {"step": 15, "rust_timeout": 100, "yield_on_timeout": True}
        for changes in watchfiles.watch(folder, watch_filter=is_exercise, stop_event=stop, **options):  # type: ignore[arg-type]
            watching.set()
            if changes:
                events.put(SAVED)

    def read_keys() -> None:
        while key := os.read(sys.stdin.fileno(), 64):
            for found in _KEY.finditer(key.decode(errors="ignore")):
                if not found[1] or found[1] in _ARROWS:
                    events.put(_ARROWS.get(found[1]) or found[0].lower())
        events.put(ENDED)

    with contextlib.ExitStack() as stack:
        if sys.stdin.isatty():
            stack.callback(termios.tcsetattr, sys.stdin, termios.TCSAFLUSH, termios.tcgetattr(sys.stdin))
            tty.setcbreak(sys.stdin, termios.TCSANOW)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(stop.set)
        threading.Thread(target=read_keys, daemon=True).start()
        watching.wait(5)
        yield events
