"""The grader's side of the compiler workers."""

from collections import OrderedDict, deque
from dataclasses import dataclass, field
from typing import Any

from triton_mutate.base.processes import usable_cores
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.machine import MachineTrouble, require_no_sign_of_trouble
from triton_mutate.grader.sandbox.protocol import Build, CompilerReply, Disassemble, Refusal, Role, Verify
from triton_mutate.grader.sandbox.workers import ForkServer, Worker, WorkerLost
from triton_mutate.grader.verdict import Reason

Request = Verify | Build | Disassemble
_REMEMBERED = 1024
_JOBS_PER_WORKER = 300  # MLIR never frees a module


@dataclass(frozen=True)
class _Slot:
    worker: Worker
    queue: deque[Request] = field(default_factory=deque)  # what it has yet to reply to


class Toolchain:
    """Runs requests side by side, and remembers their replies. Verifying never queues behind a build."""

    def __init__(self, fork_server: ForkServer, builders: int | None = None) -> None:
        self._fork_server = fork_server
        self._builders = builders or min(max(usable_cores() - 1, 1), 8)
        self._slots: dict[int, _Slot] = {}
        self._pending: dict[Request, int] = {}
        self._replies: OrderedDict[Request, Any] = OrderedDict()
        self._jobs = 0

    def start(self, request: Request) -> None:
        if request in self._replies or request in self._pending:
            return
        builders = self._builders + isinstance(request, Disassemble)  # the grader's own core is idle by then
        numbers = [0] if isinstance(request, Verify) else range(1, 1 + builders)
        number = min(numbers, key=lambda number: len(self._slots[number].queue) if number in self._slots else 0)
        if (slot := self._slots.get(number)) and not slot.queue and not slot.worker.alive:
            self._drop(number)
        if number not in self._slots:
            self._slots[number] = _Slot(Worker(self._fork_server, Role.COMPILER, CompilerReply))
        self._slots[number].worker.send(request)
        self._slots[number].queue.append(request)
        self._pending[request] = number
        self._jobs += 1

    def result(self, request: Request, deadline: Deadline) -> Any:
        while request not in self._replies:
            self.start(request)
            number = self._pending[request]
            try:
                self._take_reply(number, deadline)
            except MachineTrouble:  # nothing of it is remembered
                self._drop(number)
                raise
        self._replies.move_to_end(request)
        return self._replies[request]

    def tidy(self) -> None:
        """Between verdicts: abandon unfinished work, and bound what is kept."""
        for number, slot in list(self._slots.items()):
            if slot.queue or self._jobs > _JOBS_PER_WORKER:
                self._drop(number)
        if not self._slots:
            self._jobs = 0
        while len(self._replies) > _REMEMBERED:
            self._replies.popitem(last=False)

    def close(self) -> None:
        for number in list(self._slots):
            self._drop(number)

    def _take_reply(self, number: int, deadline: Deadline) -> None:
        slot = self._slots[number]
        try:
            reply = slot.worker.receive(deadline, "the compiler")
        except WorkerLost as lost:
            self._fork_server.require_room()
            self._replies[slot.queue[0]] = Refusal(Reason.COMPILE_ERROR, f"the compiler {lost}")
            return self._drop(number)
        if isinstance(reply, Refusal):
            require_no_sign_of_trouble(reply.message)
            self._fork_server.require_room()
        self._replies[slot.queue[0]] = reply
        del self._pending[slot.queue.popleft()]

    def _drop(self, number: int) -> None:
        slot = self._slots.pop(number)
        for request in slot.queue:
            del self._pending[request]
        slot.worker.close()
