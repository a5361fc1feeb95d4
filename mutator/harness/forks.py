"""Work in a forked process, whose death or hanging the parent survives."""

import contextlib
import multiprocessing
import os
import random
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NoReturn, TypeVar

from triton_mutate.base.processes import die_with_parent, kill_group

T = TypeVar("T")


@dataclass(frozen=True)
class Lost:
    """Work that gave no result."""

    timed_out: bool


@dataclass(frozen=True)
class Fork:
    """As one side of a fork sees it."""

    pid: int  # 0 in the child
    connection: Connection

    def finish(self, result: object) -> NoReturn:
        try:
            sys.stdout.flush()
            self.connection.send(result)
        finally:
            os._exit(0)

    def result(self, seconds: float) -> Any:
        """What the child finishes with, or `Lost`. The child is gone afterwards."""
        try:
            if not self.connection.poll(min(seconds, 2e6)):
                return Lost(timed_out=True)
            with contextlib.suppress(EOFError, ConnectionError):
                return self.connection.recv()
            return Lost(timed_out=False)
        finally:
            self.end()

    def end(self) -> None:
        kill_group(self.pid)
        self.connection.close()


def fork() -> Fork:
    ours, theirs = multiprocessing.Pipe()
    state = random.getstate()
    sys.stdout.flush()
    if pid := os.fork():
        theirs.close()
        return Fork(pid, ours)
    os.setpgid(0, 0)
    die_with_parent()
    random.setstate(state)  # Python seeds it afresh in a child
    return Fork(0, theirs)


def in_fork(work: Callable[[], T], seconds: float) -> T | Lost:
    if (child := fork()).pid:
        return child.result(seconds)
    try:
        child.finish(work())
    except BaseException:
        traceback.print_exc()
        os._exit(1)
