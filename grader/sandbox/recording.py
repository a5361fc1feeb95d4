"""The grader's side of one candidate's recorder: cases go in, and traces that can be believed come out."""

import hashlib
import operator
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, Self

import msgspec

from triton_mutate.base import limits
from triton_mutate.capture.target import MAX_THREADS, TENSOR_MEMORY_COLUMNS, Target
from triton_mutate.capture.trace import Call, Copy, Kernel, Launch, Sum, Trace
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.protocol import (
    Build,
    Built,
    Depth,
    Disassemble,
    Disassembly,
    Done,
    Invoke,
    Load,
    OverLimit,
    Printed,
    Refusal,
    Verify,
)
from triton_mutate.grader.sandbox.toolchain import Toolchain
from triton_mutate.grader.sandbox.trace_rules import check_trace
from triton_mutate.grader.sandbox.workers import ForkServer, Worker, WorkerLost
from triton_mutate.grader.stops import as_stop
from triton_mutate.grader.verdict import Failure, Reason, Stop, Undecided
from triton_mutate.ir.marks import Marking
from triton_mutate.ir.module import Module
from triton_mutate.search import constants
from triton_mutate.search.constants import Constants
from triton_mutate.search.drawing import input_views
from triton_mutate.seeds import Case, Spec, Tensor
from triton_mutate.simulator.kernel import Executable, load_executable

_LEAST_AHEAD, _MOST_AHEAD = 4, 12
_RECORDERS_REASONS = (
    None,
    Reason.COMPILE_ERROR,
    Reason.RUNTIME_ERROR,
    Reason.NOT_TRITON,
    Reason.RACE,
    Reason.WRONG_VALUES,
)


class Recording:
    def __init__(
        self,
        fork_server: ForkServer,
        toolchain: Toolchain,
        source: bytes,
        spec: Spec,
        target: Target,
        deadline: Deadline,
    ) -> None:
        self.source, self.gluon_only = source, False
        self._toolchain, self._spec, self.target, self.deadline = toolchain, spec, target, deadline
        self._fork_server, self._load = fork_server, Load(source, spec.launcher, target)
        self.printed = ""  # by the launcher, for the latest case; only with marks
        self._recorder: Worker | None = None
        self._over_limit: tuple[OverLimit, ...] = ()
        self._asked: deque[Invoke] = deque()
        self._answers: dict[Invoke, list[Trace] | Stop] = {}
        self._checked: set[Invoke] = set()
        self._latest: dict[Any, list[Trace]] = {}
        self._executables: dict[str, Executable] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._recorder:
            self._recorder.close()

    @property
    def _worker(self) -> Worker:
        """It starts with the first case that has no answer yet."""
        if not self._recorder:
            self._recorder = self._take_recorder()
            self._recorder.send(self._load)
        return self._recorder

    def _take_recorder(self) -> Worker:
        return self._fork_server.take_recorder()

    @property
    def recorded(self) -> dict[Invoke, list[Trace]]:
        return {request: answer for request, answer in self._answers.items() if not isinstance(answer, Stop)}

    def recall(self, recorded: dict[Invoke, list[Trace]]) -> None:
        """Take over what an earlier recording of the same source found."""
        self._answers.update(recorded)

    def afresh(self, marking: Marking | None = None) -> "Recording":
        """The same source in a new recorder, whose launcher has never been called."""
        fresh = type(self)(self._fork_server, self._toolchain, self.source, self._spec, self.target, self.deadline)
        fresh._over_limit = self._over_limit
        fresh._load = msgspec.structs.replace(self._load, marking=marking or self._load.marking)
        return fresh

    def ahead(self, cases: Sequence[Case], choices: tuple[int, ...] | None = None) -> Iterator[Case]:
        """Go through the cases, with the next being recorded meanwhile: the more have gone well, the more of those."""
        for index, case in enumerate(cases):
            for coming in cases[index : index + min(_LEAST_AHEAD + index, _MOST_AHEAD)]:
                self._ask(coming, choices)
            yield case

    def traces(self, case: Case, choices: tuple[int, ...] | None = None) -> list[Trace]:
        """One trace for each config, or the one with these `choices`."""
        request = self._ask(case, choices)
        while request not in self._answers:
            self._answers[self._asked[0]] = self._receive()
            self._asked.popleft()
        answer = self._answers[request]
        if isinstance(answer, Stop):
            raise answer
        if request not in self._checked:
            for trace in answer:
                host, is_first = self._spec.host, not self._checked
                check_trace(trace, input_views(case), self.executable, host, self.gluon_only, must_launch=is_first)
            self._checked.add(request)
            if choices is None:
                self._latest[request.arguments] = answer
        return answer

    def first_trace(self, case: Case) -> Trace:
        """The trace under the first config, which is less work unless the others have been asked for."""
        request = self._request(case, None)
        return self.traces(case, None if request in self._answers or request in self._asked else ())[0]

    def known_traces(self, case: Case) -> list[Trace]:
        """The latest traces of a case, even if they date from before some kernel was found not to fit."""
        return self._latest.get(self._request(case, None).arguments) or self.traces(case)

    def fitting_traces(self, case: Case, depth: Depth) -> list[Trace]:
        """The traces of the configs that fit the target."""
        while True:
            traces = self.traces(case)
            self.start_builds(traces, depth)
            if not self.find_over_limit([launch for trace in traces for launch in trace.launches], depth):
                return traces

    def executable(self, launch: Launch) -> Executable:
        text = launch.kernel.ir
        if text not in self._executables:
            reply = self._toolchain.result(Verify(text, self.target), self.deadline)
            if isinstance(reply, Refusal):
                raise ValueError(f"its IR is invalid: {reply.message}")
            with as_stop():
                self._executables[text] = load_executable(reply.ir)
        return self._executables[text]

    def modules(self) -> list[Module]:
        """Of every kernel that was launched so far."""
        return [executable.module for executable in self._executables.values()]

    def constants(self) -> Constants:
        """Those in the source, and in every kernel that was launched so far."""
        return reduce(operator.or_, map(constants.in_kernel, self.modules()), constants.in_source(self.source))

    def outline(self, call: Call, options: bool = False) -> bytes:
        """A digest of what a call does, without source lines, and unless asked for without the compiler's options."""

        def essence(step: Any) -> Any:
            if not isinstance(step, Launch):
                return msgspec.structs.replace(step, line=None) if isinstance(step, Copy | Sum) else step
            kernel = (step.kernel.options, step.kernel.divisible) if options else None
            return self.executable(step).module.fingerprint, kernel, step.grid, step.arguments

        buffers = [(buffer.nbytes, buffer.kept) for buffer in call.buffers]
        return hashlib.sha256(msgspec.msgpack.encode([buffers, [*map(essence, call.steps)], call.outputs])).digest()

    def start_builds(self, traces: Iterable[Trace], depth: Depth) -> None:
        for launch in (launch for trace in traces for launch in trace.launches):
            self.start_build(launch, depth)

    def start_build(self, launch: Launch, depth: Depth) -> None:
        self._toolchain.start(self._build_request(launch.kernel, depth))

    def build(self, launch: Launch, depth: Depth) -> Built:
        reply = self._toolchain.result(self._build_request(launch.kernel, depth), self.deadline)
        if isinstance(reply, Refusal):
            raise Failure(Reason.COMPILE_ERROR, reply.message, reply.line or launch.line)
        return reply

    def start_disassembly(self, launch: Launch) -> None:
        """Waits for its build. A kernel that does not fit the target has no binary."""
        if cubin := self.build(launch, Depth.BINARY).cubin:
            self._toolchain.start(Disassemble(cubin))

    def disassembly(self, launch: Launch) -> Disassembly:
        reply = self._toolchain.result(Disassemble(self.build(launch, Depth.BINARY).cubin), self.deadline)
        if isinstance(reply, Refusal):
            raise Undecided(f"its binary cannot be disassembled: {reply.message}")
        return reply

    def find_over_limit(self, launches: Iterable[Launch], depth: Depth = Depth.RESOURCES) -> bool:
        """Whether any of these kernels does not fit the target. If so, record again: its launch will then raise.

        That way the autotuner skips the config, and a launcher may catch the error, just as on the GPU.
        """
        known = {excess.kernel for excess in self._over_limit}
        found: dict[Kernel, OverLimit] = {}
        for launch in launches:
            for resource, needed, available in self._needs(launch, depth):
                if needed > available:
                    if launch.kernel in known:
                        raise Failure(Reason.COMPILE_ERROR, f"the kernel needs too much {resource}", launch.line)
                    found[launch.kernel] = OverLimit(launch.kernel, resource, needed, available)
                    break
        self._over_limit += tuple(found.values())
        return bool(found)

    def _needs(self, launch: Launch, depth: Depth) -> Iterator[tuple[str, int, int]]:
        yield "threads", launch.kernel.options.num_warps * self.target.warp_size, MAX_THREADS
        built = self.build(launch, depth)
        yield "shared memory", built.shared_memory, self.target.shared_memory
        yield "tensor memory", built.tensor_memory, TENSOR_MEMORY_COLUMNS

    def _build_request(self, kernel: Kernel, depth: Depth) -> Build:
        return Build(kernel.ir, kernel.options, kernel.divisible, self.target, depth)

    def _request(self, case: Case, choices: tuple[int, ...] | None) -> Invoke:
        views = iter(input_views(case))
        arguments = tuple(next(views) if isinstance(value, Tensor) else value for value in case.arguments.values())
        return Invoke(arguments, self._over_limit, choices)

    def _ask(self, case: Case, choices: tuple[int, ...] | None = None) -> Invoke:
        request = self._request(case, choices)
        if request not in self._answers and request not in self._asked:
            self._worker.send(request)
            self._asked.append(request)
        return request

    def _as_trace(self, reply: Any) -> Trace | None:
        return reply if isinstance(reply, Trace) else None

    def _receive(self) -> list[Trace] | Stop:
        traces: list[Trace] = []
        printed = False
        while len(traces) <= limits.CONFIGS:
            try:
                reply = self._worker.receive(self.deadline, "the candidate's Python")
            except WorkerLost as lost:
                return Failure(Reason.RUNTIME_ERROR, f"the process that runs the candidate {lost}")
            if trace := self._as_trace(reply):
                traces.append(trace)
                for launch in trace.launches:
                    self._toolchain.start(Verify(launch.kernel.ir, self.target))
            elif isinstance(reply, Printed) and not printed:
                self.printed, printed = reply.text, True
            elif isinstance(reply, Refusal) and reply.reason in _RECORDERS_REASONS:
                stop = (
                    Failure(reply.reason, reply.message, reply.line)
                    if reply.reason
                    else Undecided(reply.message, reply.line)
                )
                stop.configs = reply.configs
                return stop
            elif isinstance(reply, Done) and traces:
                return traces
            else:
                break
        return Failure(Reason.RUNTIME_ERROR, "the process that runs the candidate sent a malformed reply")
