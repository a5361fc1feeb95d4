"""The grader's side of the compiler workers."""

from collections import OrderedDict, deque
from typing import Any

from triton_mutate.grader.deadline import Deadline
from triton_mutate.grader.processes import usable_cores
from triton_mutate.grader.record.protocol import Build, CompilerReply, Refusal, Verify
from triton_mutate.grader.record.workers import Nursery, Worker, WorkerLost
from triton_mutate.grader.verdict import Reason

Request = Verify | Build
_REMEMBERED = 1024
_JOBS_PER_WORKER = 300  # MLIR never frees a module


class Toolchain:
    """Runs requests side by side, and remembers their replies. Verifying never queues behind a build."""

    def __init__(self, nursery: Nursery, builders: int | None = None) -> None:
        self._nursery = nursery
        self._builders = builders or min(max(usable_cores() - 1, 1), 8)
        self._workers: dict[int, tuple[Worker, deque[Request]]] = {}
        self._pending: dict[Request, int] = {}
        self._replies: OrderedDict[Request, Any] = OrderedDict()
        self._jobs = 0

    def start(self, request: Request) -> None:
        if request in self._replies or request in self._pending:
            return
        slots = [0] if isinstance(request, Verify) else range(1, 1 + self._builders)
        slot = min(slots, key=lambda each: len(self._workers[each][1]) if each in self._workers else 0)
        if slot not in self._workers:
            self._workers[slot] = Worker(self._nursery, "compiler", CompilerReply), deque()
        worker, queue = self._workers[slot]
        worker.send(request)
        queue.append(request)
        self._pending[request] = slot
        self._jobs += 1

    def result(self, request: Request, deadline: Deadline) -> Any:
        while request not in self._replies:
            self.start(request)
            slot = self._pending[request]
            worker, queue = self._workers[slot]
            try:
                self._replies[queue[0]] = worker.receive(deadline, "the compiler")
                del self._pending[queue.popleft()]
            except WorkerLost as lost:
                self._replies[queue[0]] = Refusal(Reason.COMPILE_ERROR, f"the compiler {lost}")
                self._drop(slot)
        self._replies.move_to_end(request)
        return self._replies[request]

    def tidy(self) -> None:
        """Between verdicts: abandon unfinished work, and bound what is kept."""
        for slot, (_, queue) in list(self._workers.items()):
            if queue or self._jobs > _JOBS_PER_WORKER:
                self._drop(slot)
        if not self._workers:
            self._jobs = 0
        while len(self._replies) > _REMEMBERED:
            self._replies.popitem(last=False)

    def close(self) -> None:
        for slot in list(self._workers):
            self._drop(slot)

    def _drop(self, slot: int) -> None:
        worker, queue = self._workers.pop(slot)
        for request in queue:
            del self._pending[request]
        worker.close()
