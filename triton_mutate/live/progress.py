"""Says now and then what a long run is doing, in whole lines, so that a log shows it too."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterator

from triton_mutate.base.text import printable
from triton_mutate.ir.module import Block
from triton_mutate.simulator.frame import Frame, LaunchState
from triton_mutate.simulator.observer import Observer

INTERVAL_SECONDS = 15.0


class Progress(Observer):
    def __init__(self, interval: float = INTERVAL_SECONDS) -> None:
        """Lines go to what is standard error now, wherever that is redirected later."""
        self._interval, self._output = interval, os.dup(2)
        self._stopped = threading.Event()
        self.begin("")
        threading.Thread(target=self._report, name="triton-mutate progress", daemon=True).start()

    def begin(self, work: str) -> None:
        """Count afresh, as for the next test. Work that ends within the interval is never mentioned."""
        self._work, self._started, self._launches = work, time.monotonic(), 0
        self.end_launch()

    def end_launch(self) -> None:
        self._running: tuple[str, int] | None = None
        self._program = 0

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """While a person is at a prompt."""
        self._started = math.inf
        yield
        self._started = time.monotonic()

    def stop(self) -> None:
        self._stopped.set()

    def on_launch(self, launch: LaunchState) -> None:
        self._running = launch.kernel.module.name, math.prod(launch.grid)
        self._launches += 1

    def on_block(self, block: Block, frame: Frame) -> None:
        self._program = frame.programs[0]

    def _report(self) -> None:
        while not self._stopped.wait(self._interval):
            if (seconds := time.monotonic() - self._started) < self._interval:
                continue
            line = f"triton-mutate: {self._work}{': ' * bool(self._work)}{seconds:.0f} s, launches: {self._launches:,}"
            if running := self._running:
                line += f"; `{running[0]}` is at program {self._program:,} of {running[1]:,}"
            with contextlib.suppress(OSError):
                os.write(self._output, f"{printable(line)}\n".encode(errors="replace"))
