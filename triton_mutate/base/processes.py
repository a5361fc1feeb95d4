"""Processes: what this one has to work with, and ending others so that none outlives its parent."""

import contextlib
import ctypes
import mmap
import os
import signal
import time
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split())
            cores = min(cores, -(-quota // period)) if quota > 0 else cores
    return cores


def own_memory() -> tuple[int, int]:
    return memory_of("self")


def memory_of(process: int | str) -> tuple[int, int]:
    """The bytes that a process has mapped, and those of them that are resident."""
    mapped, resident = map(int, Path(f"/proc/{process}/statm").read_text().split()[:2])
    return mapped * mmap.PAGESIZE, resident * mmap.PAGESIZE


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def keep_freed_memory() -> None:
    """Have `malloc` reuse blocks of up to 32 MiB, where it would unmap them and fault their pages in again."""
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**25)
    ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**28)


def ends_within(child: int, seconds: float) -> bool:
    """Whether a forked child ends by itself. Its exit status is left for `kill_group` to collect."""
    end = time.monotonic() + seconds
    while not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if time.monotonic() > end:
            return False
        time.sleep(0.005)
    return True


def kill_group(child: int) -> int:
    """Kill a forked child and the group that it leads or is about to lead. Returns its exit status."""
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError):
            kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
