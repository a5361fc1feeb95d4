"""Processes: what this one has to work with, and ending others so that none outlives its parent."""

import contextlib
import ctypes
import mmap
import os
import signal
from pathlib import Path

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
