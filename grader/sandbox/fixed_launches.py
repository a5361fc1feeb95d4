"""The grader's side of the recorder for a harvested op. Only IR comes from the sandbox; the trace is made here."""

from typing import Any

import msgspec

from triton_mutate.base.views import Argument, Descriptor, View
from triton_mutate.capture.trace import Buffer, Call, Copy, Launch, Trace
from triton_mutate.grader.sandbox.protocol import Invoke
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.sandbox.workers import ForkServer, Worker
from triton_mutate.seeds import Case, Op
from triton_mutate.seeds.harvested.cases import LaunchCase, view_of
from triton_mutate.seeds.harvested.folder import FixedLaunch, Role, options_of

_SOURCES_PER_RECORDER = 256  # MLIR never frees a module


class FixedCall(Call, frozen=True):
    """Its inputs are the buffers that hold values. One that is updated is copied first, and the copy is an output."""

    names: tuple[str, ...]  # of its outputs


class SharedRecorder:
    """Keeps one sandbox for the mutants of an op. They are all made from one file, which is all that ran in it."""

    def __init__(self, fork_server: ForkServer) -> None:
        self._fork_server = fork_server
        self._op: Op | None = None
        self._idle: Worker | None = None
        self._sources = 0

    def begin(self, op: Op) -> None:
        if op is not self._op or self._sources >= _SOURCES_PER_RECORDER:
            self.close()
        self._op = op

    def take(self) -> Worker:
        if self._idle and not self._idle.alive:
            self.close()
        worker, self._idle = self._idle or self._fork_server.take_recorder(), None
        self._sources += 1
        return worker

    def give_back(self, worker: Worker) -> None:
        if self._idle:
            self._idle.close()
        self._idle = worker

    def close(self) -> None:
        if self._idle:
            self._idle.close()
        self._idle, self._sources = None, 0


class LaunchRecording(Recording):
    shared: SharedRecorder | None = None

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._load = msgspec.structs.replace(self._load, is_kernel=True)
        self._launches: dict[bytes | None, FixedLaunch] = {}
        self._requests: dict[Case, bytes] = {}

    def __exit__(self, *exception: object) -> None:
        if self.shared and self._recorder and not self._asked and self._recorder.is_open:
            self.shared.give_back(self._recorder)
            self._recorder = None
        super().__exit__()

    def launch(self, case: Case) -> Launch:
        return self.traces(case)[0].launches[-1]

    def _take_recorder(self) -> Worker:
        return self.shared.take() if self.shared else super()._take_recorder()

    def _request(self, case: Case, choices: tuple[int, ...] | None) -> Invoke:
        assert isinstance(case, LaunchCase)
        if case not in self._requests:
            layout = [(buffer.name, buffer.role, view_of(buffer, 0)) for buffer in case.launch.buffers]
            self._requests[case] = msgspec.json.encode(msgspec.structs.asdict(case.launch.call) | {"layout": layout})
            self._launches[self._requests[case]] = case.launch
        return Invoke((), self._over_limit, None, self._requests[case])

    def known_traces(self, case: Case) -> list[Trace]:
        return self.traces(case)

    def _as_trace(self, reply: Any) -> Trace | None:
        call = _call_of(self._launches[self._asked[0].launch], reply) if isinstance(reply, Launch) else None
        return Trace((call, call), (), (), ()) if call else None


def _call_of(fixed: FixedLaunch, compiled: Launch) -> FixedCall | None:
    """None if the sandbox speaks of other tensors than the launch has."""
    buffers = list(enumerate(fixed.buffers))
    inputs = [(number, buffer) for number, buffer in buffers if buffer.role is not Role.OUTPUT]
    outputs = [(number, buffer) for number, buffer in buffers if buffer.role is not Role.INPUT]
    places = {number: place for place, (number, _) in enumerate([*inputs, *outputs])}
    views = {tensor.view for _, tensor in fixed.call.tensors()}

    def moved(argument: Argument) -> Argument:
        if isinstance(argument, Descriptor):
            return msgspec.structs.replace(argument, base=moved(argument.base))
        if isinstance(argument, View):
            return msgspec.structs.replace(argument, buffer=places[argument.buffer])
        return argument

    given = (argument.base if isinstance(argument, Descriptor) else argument for argument in compiled.arguments)
    if any(isinstance(view, View) and view not in views for view in given):
        return None
    copies = [
        Copy(view_of(buffer, places[number]), view_of(buffer, place))
        for place, (number, buffer) in enumerate(inputs)
        if buffer.role is Role.UPDATED
    ]
    kernel = msgspec.structs.replace(compiled.kernel, options=options_of(fixed.call))
    return FixedCall(
        tuple(Buffer(buffer.nbytes, buffer.dtype) for _, buffer in (*inputs, *outputs)),
        (*copies, Launch(kernel, fixed.call.grid, tuple(map(moved, compiled.arguments)))),
        tuple(view_of(buffer, places[number]) for number, buffer in outputs),
        tuple(buffer.name for _, buffer in outputs),
    )
