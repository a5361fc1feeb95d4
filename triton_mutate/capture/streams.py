"""Stand-ins for CUDA's streams and events. Work runs as it is issued; these only note what was told to wait for what.

Each stream has a vector clock: for every stream, the time of the latest work there that it has waited for.
"""

import contextlib
import itertools
import math
import threading
from collections import defaultdict
from typing import Any, NamedTuple, Self

import torch

CUDA = torch.device("cuda", 0)
Clock = dict[int, int]

_times = itertools.count(1)
_handles = itertools.count(1)
_clocks: defaultdict[int, Clock] = defaultdict(dict)  # by each stream's handle
_host: Clock = {}  # what the host has waited for, which all later work follows
_thread = threading.local()


class Stamp(NamedTuple):
    """When some work was issued, and what it waits for."""

    stream: int
    time: int
    clock: Clock

    def follows(self, earlier: "Stamp") -> bool:
        return self.clock.get(earlier.stream, 0) >= earlier.time


class Stream:
    device, device_index, device_type, priority = CUDA, 0, 1, 0

    def __init__(self, device: Any = None, priority: int = 0, *, stream_id: int | None = None, **options: Any) -> None:
        self.cuda_stream = self.stream_id = self.native_handle = next(_handles) if stream_id is None else stream_id
        self._outer: list[Stream] = []

    def wait_event(self, event: "Event") -> None:
        _join(_clocks[self.cuda_stream], event.clock)

    def wait_stream(self, stream: "Stream") -> None:
        self.wait_event(stream.record_event())

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record(self)
        return event

    def synchronize(self) -> None:
        self.record_event().synchronize()

    def query(self) -> bool:
        return self.record_event().query()

    def is_capturing(self) -> bool:
        return torch.cuda.is_current_stream_capturing()

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    def __enter__(self) -> Self:
        self._outer.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        set_stream(self._outer.pop())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.cuda_stream == self.cuda_stream

    def __hash__(self) -> int:
        return self.cuda_stream


class ExternalStream(Stream):
    def __init__(self, stream_ptr: int, device: Any = None, **options: Any) -> None:
        super().__init__(stream_id=stream_ptr)


class Event:
    device, cuda_event = CUDA, 0
    milliseconds = math.nan  # that anything timed has taken: CPU time is never passed off as kernel speed

    def __init__(self, *args: Any, **options: Any) -> None:
        self.clock: Clock = {}

    def record(self, stream: Stream | None = None) -> None:
        self.clock = dict(_clocks[(stream or current_stream()).cuda_stream])

    def wait(self, stream: Stream | None = None) -> None:
        (stream or current_stream()).wait_event(self)

    def synchronize(self) -> None:
        _join(_host, self.clock)

    def query(self) -> bool:
        self.synchronize()  # the caller now knows that the work is done
        return True

    def elapsed_time(self, end_event: "Event") -> float:
        return self.milliseconds


_DEFAULT = Stream(stream_id=0)


def default_stream(device: Any = None) -> Stream:
    return _DEFAULT


def current_stream(device: Any = None) -> Stream:
    return getattr(_thread, "stream", _DEFAULT)


def set_stream(stream: Stream | None) -> None:
    _thread.stream = stream or current_stream()


def on_stream(stream: Stream | None) -> contextlib.AbstractContextManager[Any]:
    return stream or contextlib.nullcontext()


def synchronize(device: Any = None) -> None:
    for clock in list(_clocks.values()):
        _join(_host, clock)


def stamp(stream: Stream | None = None) -> Stamp:
    """Issue one piece of work."""
    handle, time = (stream or current_stream()).cuda_stream, next(_times)
    clock = _clocks[handle]
    _join(clock, _host)
    clock[handle] = time
    return Stamp(handle, time, dict(clock))


def restart() -> Stamp:
    """Forget all work so far, and issue some on the default stream."""
    _clocks.clear()
    _host.clear()
    set_stream(_DEFAULT)
    return stamp()


def _join(clock: Clock, other: Clock) -> None:
    for stream, time in other.items():
        clock[stream] = max(clock.get(stream, 0), time)
