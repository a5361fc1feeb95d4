"""Runs one of this package's modules in a process of its own, which never outlives its parent."""

import contextlib
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any

from triton_mutate.base import debug_log, package

_KEPT_BYTES = 2**16  # of the end of its standard error


class ModuleProcess:
    """The process, out of reach of the terminal. Its one argument is the descriptor `channel`."""

    def __init__(self, module: str, channel: int, environment: Mapping[str, str], under: Sequence[str] = ()) -> None:
        self.module = module
        path = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        # The package may be run from a checkout. Appended, the checkout cannot shadow a library.
        checkout = str(package.ROOT.parent)
        start = f"import runpy, sys; sys.path.append({checkout!r}); runpy.run_module({module!r}, run_name='__main__')"
        self._stderr = open(os.memfd_create("stderr"), "ab+")  # noqa: SIM115 (it lives as long as this object)
        self._process = subprocess.Popen(
            [*under, sys.executable, "-P", "-W", "ignore", "-c", start, str(channel)],
            env={**environment, "PYTHONPATH": os.pathsep.join(path)},
            pass_fds=[channel],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._stderr,
            start_new_session=True,
        )

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def printed(self) -> dict[str, str]:
        """The end of its standard error, as the debug log takes it."""
        descriptor = self._stderr.fileno()
        start = max(os.fstat(descriptor).st_size - _KEPT_BYTES, 0)
        return {self.module: os.pread(descriptor, _KEPT_BYTES, start).decode(errors="replace")}

    def wait(self) -> None:
        self._process.wait()

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            if self.alive:
                os.killpg(self._process.pid, signal.SIGKILL)
        self.wait()


class WorkerDied(Exception):
    """The process ended, or was ended for giving no answer. The message says where the debug log has the rest."""


class WorkerStuck(WorkerDied):
    pass


class SupervisedWorker:
    """A trusted process that exchanges pickles with this one. Its module hands its `main` to `serve_parent`."""

    def __init__(self, module: str, environment: Mapping[str, str], under: Sequence[str] = ()) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self.process = ModuleProcess(module, theirs.fileno(), environment, under)
        self._closed = False

    def send(self, message: Any) -> None:
        """If the process has died, the next `receive` says so."""
        with contextlib.suppress(OSError):
            self._connection.send(message)

    def receive(self, seconds: float | None = None) -> Any:
        try:
            if not self._connection.poll(seconds):
                raise TimeoutError(f"{self.process.module} gave no answer within {seconds:g} s")
            return self._connection.recv()
        except (EOFError, OSError) as error:
            where = "it was closed" if self._closed else debug_log.keep(error, self.process.printed)
            self.close()
            raise (WorkerStuck if isinstance(error, TimeoutError) else WorkerDied)(where) from error

    def close(self) -> None:
        """Another thread may be waiting in `receive`."""
        self._closed = True
        self.process.kill()


def serve_parent(main: Callable[[Connection], None]) -> None:
    """In such a process, run `main`. Exit as soon as the parent hangs up, even in the midst of a hung kernel."""

    def exit_on_hang_up() -> None:
        events = select.poll()
        events.register(connection.fileno(), select.POLLHUP)
        events.poll()
        os._exit(0)

    connection = Connection(int(sys.argv[1]))
    threading.Thread(target=exit_on_hang_up, daemon=True).start()
    try:
        main(connection)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
