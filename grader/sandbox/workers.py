"""The grader's side of the sandbox: starting workers, and talking to them under a deadline."""

import contextlib
import fcntl
import itertools
import os
import select
import signal
import socket
import tempfile
import time
from typing import Any, TypeVar

import msgspec

from triton_mutate.base import limits
from triton_mutate.base.errors import InternalError, UsageError
from triton_mutate.base.views import Record
from triton_mutate.base.workers import ModuleProcess
from triton_mutate.grader.sandbox import machine
from triton_mutate.grader.sandbox.deadline import CHECK_SECONDS, Deadline
from triton_mutate.grader.sandbox.protocol import HEADER, Done, Fork, Hello, Reap, RecorderReply, Role, encode

Reply = TypeVar("Reply")
_PIPE_BYTES = 2**20  # lets a worker run ahead of its reader
_START_SECONDS = 60


class WorkerLost(Exception):
    """A worker died, or sent something that is no reply."""


def _temporary_folder() -> str:
    try:
        return tempfile.gettempdir()
    except FileNotFoundError:
        raise InternalError("the grader failed: no temporary folder can be written to; TMPDIR names one") from None


class ForkServer:
    """Starts importing torch and Triton at once, in a process of its own, and forks workers from it."""

    def __init__(self, sandboxed: bool) -> None:
        self._sandboxed = sandboxed
        self._numbers = itertools.count()
        self._start()

    def restart(self) -> None:
        self.close()
        self._start()

    def _start(self) -> None:
        self.was_ready = self._gave_recorder = False
        self._spare: Worker | None = None
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        needed = ("LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONUSERBASE", "HOME")
        environment = {name: os.environ[name] for name in needed if name in os.environ} | {
            "PATH": os.defpath,
            "TMPDIR": _temporary_folder(),
            "CUDA_VISIBLE_DEVICES": "",
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "PYTHONHASHSEED": "0",
            "PYTHONUTF8": "1",
        }
        with theirs:
            self.process = ModuleProcess("triton_mutate.grader.sandbox.fork_server", theirs.fileno(), environment)

    @property
    def alive(self) -> bool:
        return self.process.alive

    def wait_until_ready(self) -> None:
        if self.was_ready:
            return
        hello = self._reply(Hello)
        if hello.broken:
            raise UsageError(f"cannot load torch and Triton: {hello.broken}")
        if self._sandboxed and hello.no_sandbox:
            raise UsageError(
                f"no sandbox is available ({hello.no_sandbox}). It needs Landlock (Linux 5.13) and libseccomp. "
                "If you trust the code, --trusted runs it without one; for rewards, set TRITON_MUTATE_TRUSTED=1"
            )
        self.was_ready = True

    def require_room(self) -> None:
        """Call this before a worker's failure is put down to the candidate."""
        machine.require_room(self.process.pid)

    def take_recorder(self) -> "Worker":
        """A recorder that has run nothing yet. From the second on, the next one starts while this one works."""
        if self._spare and not self._spare.alive:
            self._spare.close()
            self._spare = None
        recorder = self._spare or Worker(self, Role.RECORDER, RecorderReply)
        self._spare = Worker(self, Role.RECORDER, RecorderReply) if self._gave_recorder else None
        self._gave_recorder = True
        return recorder

    def fork(self, role: Role, requests: int, replies: int) -> int:
        """Have a worker started on these pipes, and return its number without waiting for it."""
        self.wait_until_ready()
        request = Fork(next(self._numbers), role, self._sandboxed)
        socket.send_fds(self._control, [msgspec.msgpack.encode(request)], [requests, replies])
        return request.worker

    def reap(self, worker: int, report: bool) -> int:
        """Have a worker killed. With `report`, wait for that, and return its exit status."""
        try:
            self._control.send(msgspec.msgpack.encode(Reap(worker, report)))
            return self._reply(int) if report else 0
        except ConnectionError:  # its workers died with it
            self.process.wait()
            return 0

    def close(self) -> None:
        if self._spare:
            self._spare.close()
        if not self.was_ready:
            self.process.kill()
        self._control.close()
        self.process.wait()

    def _reply(self, kind: type[Reply]) -> Reply:
        message = self._control.recv(2**16)
        if not message:
            raise ConnectionError("the process that starts the sandboxes died")
        return msgspec.msgpack.decode(message, type=kind)


class Worker:
    """One sandboxed process. Sending never blocks, and replies come in the order of their requests."""

    def __init__(self, fork_server: ForkServer, role: Role, replies: Any) -> None:
        self._fork_server = fork_server
        self._decoder = msgspec.msgpack.Decoder(replies | Done)
        self._outgoing, self._incoming = bytearray(), bytearray()
        (their_requests, self._requests), (self._replies, their_replies) = os.pipe(), os.pipe()
        os.set_blocking(self._requests, False)
        with contextlib.suppress(PermissionError):
            fcntl.fcntl(self._replies, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._has_started = False
        try:
            self._number: int | None = fork_server.fork(role, their_requests, their_replies)
        finally:
            os.close(their_requests)
            os.close(their_replies)

    @property
    def alive(self) -> bool:
        """One that died while idle, as when memory ran short, is no candidate's fault."""
        events = select.poll()
        events.register(self._replies, select.POLLHUP)
        return not events.poll(0)

    @property
    def is_open(self) -> bool:
        return self._number is not None

    def send(self, message: Record) -> None:
        self._outgoing += encode(message)
        self._flush()

    def receive(self, deadline: Deadline, activity: str) -> Any:
        if not self._has_started:
            try:
                with deadline.paused():
                    self._receive(Deadline(_START_SECONDS), "starting the sandbox")
            except Exception as error:
                raise RuntimeError(f"the sandbox did not start: {error}") from error
            self._has_started = True
        return self._receive(deadline, activity)

    def close(self, report: bool = False) -> int:
        """Kill the worker. With `report`, wait for that, and return its exit status."""
        if self._number is None:
            return 0
        number, self._number = self._number, None
        try:
            return self._fork_server.reap(number, report)
        finally:
            os.close(self._requests)
            os.close(self._replies)

    def _receive(self, deadline: Deadline, activity: str) -> Any:
        started = time.monotonic()
        (length,) = HEADER.unpack(self._read(HEADER.size, deadline, activity, started))
        if length > limits.REPLY_BYTES:
            raise WorkerLost(f"sent a reply of more than {limits.REPLY_BYTES >> 20} MiB")
        try:
            return self._decoder.decode(self._read(length, deadline, activity, started))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise WorkerLost(f"sent a malformed reply ({str(error)[:200]})") from None

    def _flush(self) -> None:
        try:
            del self._outgoing[: os.write(self._requests, self._outgoing)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._outgoing.clear()

    def _read(self, count: int, deadline: Deadline, activity: str, started: float) -> bytes:
        while len(self._incoming) < count:
            deadline.check(activity, started)
            events = select.poll()
            events.register(self._replies, select.POLLIN)
            if self._outgoing:
                events.register(self._requests, select.POLLOUT)
            for descriptor, _ in events.poll(min(deadline.remaining, CHECK_SECONDS) * 1000):
                if descriptor == self._requests:
                    self._flush()
                elif chunk := os.read(self._replies, _PIPE_BYTES):
                    self._incoming += chunk
                else:
                    status = self.close(report=True)
                    if not self._fork_server.alive:
                        raise ConnectionError("the process that starts the sandboxes died")
                    if status == -signal.SIGKILL:  # in the sandbox, a candidate can send no signal
                        raise machine.MachineTrouble(
                            "a sandbox was killed from outside, as happens when memory runs short"
                        )
                    raise WorkerLost(f"died ({signal.strsignal(-status)})" if status < 0 else "exited")
        taken = bytes(self._incoming[:count])
        del self._incoming[:count]
        return taken
