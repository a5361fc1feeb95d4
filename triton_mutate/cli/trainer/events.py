"""Key presses and saves, as one stream."""

import contextlib
import os
import queue
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from pathlib import Path

import watchfiles

from triton_mutate.grader.formats.paths import EXERCISE_FILE

SAVED, ENDED = "saved", "\x04"


@contextlib.contextmanager
def listening(folder: Path) -> Iterator["queue.SimpleQueue[str]"]:
    """Yields a queue of single keys, `SAVED` and `ENDED`. It watches folders, so a save by rename counts too."""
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
            for char in "" if key.startswith(b"\x1b") else key.decode(errors="ignore"):  # arrow keys end in letters
                events.put(char.lower())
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
