"""Processes: what this one has to work with, and starting and ending others so that none outlives its parent."""

import contextlib
import ctypes
import mmap
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

import triton_mutate

_PR_SET_PDEATHSIG = 1


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split())
            cores = min(cores, -(-quota // period)) if quota > 0 else cores
    return cores


def own_memory() -> tuple[int, int]:
    """The bytes that this process has mapped, and those of them that are resident."""
    mapped, resident = map(int, Path("/proc/self/statm").read_text().split()[:2])
    return mapped * mmap.PAGESIZE, resident * mmap.PAGESIZE


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def kill_group(child: int) -> int:
    """Kill a forked child and the group that it leads or is about to lead. Returns its exit status."""
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError):
            kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def start_module(
    module: str, channel: int, environment: dict[str, str], under: Sequence[str] = ()
) -> subprocess.Popen[bytes]:
    """Run one of this package's modules with a descriptor as its argument, out of reach of the terminal."""
    path = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    # The package may be run from a checkout. Appended, the checkout cannot shadow a library.
    checkout = str(Path(triton_mutate.__file__).parents[1])
    start = f"import runpy, sys; sys.path.append({checkout!r}); runpy.run_module({module!r}, run_name='__main__')"
    return subprocess.Popen(
        [*under, sys.executable, "-P", "-W", "ignore", "-c", start, str(channel)],
        env=environment | {"PYTHONPATH": os.pathsep.join(path)},
        pass_fds=[channel],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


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
    finally:
        os._exit(1)
