"""The memory behind tensors with no values, and the steps that write to it."""

import sys
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import torch

from triton_mutate.base import limits
from triton_mutate.base.views import View
from triton_mutate.capture import streams, torch_api
from triton_mutate.capture.arguments import dtype_name, view_of
from triton_mutate.capture.gaps import Gap
from triton_mutate.capture.trace import Buffer, Call, Copy, Data, Fill, Launch, Step, Sum
from triton_mutate.grader.sandbox.protocol import CANDIDATE_FILE
from triton_mutate.grader.sandbox.stream_order import Work, check_streams, latest_first, only_reads
from triton_mutate.simulator.memory import ADDRESS_BITS

_FIRST_ADDRESS = 2**60  # aligned, and far from any address of the simulator
_SPACING_BITS = 40


def current_line() -> int | None:
    """The line of the candidate that is running."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_filename != CANDIDATE_FILE:
        frame = frame.f_back
    return frame.f_lineno if frame else None


def check_size(nbytes: int) -> None:
    if nbytes > limits.CONSTANT_BYTES:
        raise Gap(limits.TOO_LARGE_A_CONSTANT)


class _Write(NamedTuple):
    target: torch.Tensor
    value: Any  # a number, or a real tensor
    stamp: streams.Stamp
    line: int | None


@dataclass(eq=False)
class _Storage:
    meta: torch.UntypedStorage
    dtype: str
    line: int | None
    address: int
    # While a storage is `known`, its values depend on no input, and these writes are all that has happened to it,
    # unless one of the launches that took it wrote to it. That is worked out only when it matters.
    known: bool = True
    writes: list[_Write] = field(default_factory=list)
    launches: dict[Any, tuple[Launch, int]] = field(default_factory=dict)  # each with its number for this storage
    traced: bool = False  # a step has used it


class Storages:
    """Keeps the steps of one call after another, and the values that depend on no input."""

    def __init__(self) -> None:
        super().__init__()
        self._works: list[Work] = []
        self._storages: dict[int, _Storage] = {}
        self._by_address: list[_Storage] = []
        self._numbers: dict[_Storage, int] = {}
        self._numbered: list[_Storage] = []
        self._earlier: dict[_Storage, int] = {}
        self._start, self._inputs, self._follows = streams.restart(), 0, False

    def begin(self, inputs: list[torch.Tensor], follows: bool) -> None:
        """Start a call. Unless it `follows` one on the same inputs, kept buffers start as the host left them."""
        self._earlier = self._numbers if follows else {}
        self._numbers, self._numbered, self._works = {}, [], []
        for tensor in inputs:
            self._earlier.pop(self.storage(tensor), None)
            self.storage(tensor).known = False
            self.view(tensor)
        self._start, self._inputs, self._follows = streams.restart(), len(self._numbers), follows

    def end(self, outputs: list[torch.Tensor]) -> Call:
        """Where steps on two streams may or may not race, a call that follows another has them in the other order."""
        views = tuple(self.view(tensor) for tensor in outputs)
        works = self._works
        if any(work.stamp.stream for work in works):
            end = streams.stamp(streams.default_stream())
            if check_streams(works, self._start, end, self._inputs, views) and self._follows:
                works = latest_first(works, self._start)
        buffers = (Buffer(kept.meta.nbytes(), kept.dtype, kept.line, self._earlier.get(kept)) for kept in self._numbers)
        return Call(tuple(buffers), tuple(work.step for work in works), views)

    def add(self, step: Step) -> None:
        if isinstance(step, Launch):
            step = self._note_launch(step)
        elif isinstance(step, Copy | Sum):
            self._numbered[step.target.buffer].known = False
        self._append(Work(step, streams.stamp(), current_line()))

    def view(self, tensor: torch.Tensor) -> View:
        """Describe a tensor for a step."""
        storage = self.storage(tensor)
        view = view_of(tensor, self._number(storage))
        if view.end > storage.meta.nbytes():
            raise RuntimeError(
                f"a view of shape {view.shape} and strides {view.strides} is out of bounds for its storage"
            )
        return view

    def address(self, tensor: torch.Tensor) -> int:
        return self.storage(tensor).address + int(tensor.storage_offset()) * tensor.element_size()

    def addressed(self) -> list[tuple[int, torch.UntypedStorage]]:
        return [(storage.address, storage.meta) for storage in reversed(self._by_address)]

    def storage(self, tensor: torch.Tensor) -> _Storage:
        key = torch_api.storage_key(meta := tensor.untyped_storage())
        if key not in self._storages:
            address = _FIRST_ADDRESS + (len(self._by_address) << _SPACING_BITS)
            self._storages[key] = _Storage(meta, dtype_name(tensor.dtype), current_line(), address)
            self._by_address.append(self._storages[key])
        return self._storages[key]

    def is_known(self, tensor: torch.Tensor) -> bool:
        if not tensor.is_meta:
            return True
        storage = self.storage(tensor)
        return self._is_still_known(storage) and bool(storage.writes or not tensor.numel())

    def values(self, tensor: torch.Tensor) -> torch.Tensor:
        """A known tensor, as a real one."""
        if not tensor.is_meta:
            return tensor
        storage = self.storage(tensor)
        check_size(storage.meta.nbytes())
        real = torch.full((storage.meta.nbytes(),), 255, dtype=torch.uint8).untyped_storage()

        def over(like: torch.Tensor) -> torch.Tensor:
            return torch.empty(0, dtype=like.dtype).set_(real, like.storage_offset(), like.shape, like.stride())

        for write in storage.writes:
            over(write.target)[...] = write.value
        return over(tensor)

    def write(self, target: torch.Tensor, value: Any) -> torch.Tensor:
        """Give `target` one number, or the values of a real tensor."""
        if torch.is_tensor(value):
            check_size(value.numel() * value.element_size())
            value = value.clone()
        storage = self.storage(target)
        write = _Write(target.detach(), value, streams.stamp(), current_line())
        if storage.traced:
            self._add_write(write)
        if self._is_still_known(storage):
            if target.is_contiguous() and target.numel() * target.element_size() == storage.meta.nbytes():
                storage.writes.clear()
            storage.writes.append(write)
        return target

    def _is_still_known(self, storage: _Storage) -> bool:
        while storage.known and storage.launches:
            _, (launch, number) = storage.launches.popitem()
            storage.known = only_reads(launch, number)
        return storage.known

    def _number(self, storage: _Storage) -> int:
        """The storage's buffer in this call. The writes that it has had so far become steps with its first use."""
        if storage not in self._numbers:
            self._numbers[storage] = len(self._numbers)
            self._numbered.append(storage)
            storage.traced = True
            for write in storage.writes:
                # Buffers are numbered afresh in each call, and so a table of their addresses is written again.
                if storage not in self._earlier or self._addresses_in(write) is not None:
                    self._add_write(write)
        return self._numbers[storage]

    def _append(self, work: Work) -> None:
        if len(self._works) == limits.STEPS:
            raise Gap(limits.TOO_MANY_STEPS)
        self._works.append(work)

    def _add_write(self, write: _Write) -> None:
        view, value = self.view(write.target), write.value
        step: Step
        if (addresses := self._addresses_in(write)) is not None:
            with torch_api.no_modes():
                moved, pointees = self._relocate(addresses.expand(view.shape).reshape(-1).tolist())
                step = Data(view, _bytes(torch.tensor(moved)), pointees)
        else:
            step = Data(view, _bytes(value)) if torch.is_tensor(value) else Fill(view, value)
        self._append(Work(step, write.stamp, write.line))

    def _note_launch(self, launch: Launch) -> Launch:
        for position, argument in enumerate(launch.arguments):
            if isinstance(view := getattr(argument, "base", argument), View):
                storage = self._numbered[view.buffer]
                if storage.known:
                    storage.launches[launch.kernel, position] = launch, view.buffer
        if "tt.int_to_ptr" not in launch.kernel.ir:
            return launch
        with torch_api.no_modes():
            arguments, pointees = self._relocate(launch.arguments)
        return msgspec.structs.replace(launch, arguments=tuple(arguments), pointees=pointees) if pointees else launch

    def _addresses_in(self, write: _Write) -> torch.Tensor | None:
        """The values of a write, if the address of a tensor is among them."""
        if write.target.dtype not in (torch.int64, torch.uint64):
            return None
        with torch_api.no_modes():
            values = torch.as_tensor(write.value, dtype=write.target.dtype).view(torch.int64)
            numbers = (values - _FIRST_ADDRESS) >> _SPACING_BITS
            return values if ((numbers >= 0) & (numbers < len(self._by_address))).any() else None

    def _relocate(self, values: Any) -> tuple[list[Any], tuple[View, ...]]:
        """Turn the addresses among some values into the simulator's. Also returns the buffers that they point into."""
        moved, pointees = list(values), {}
        for position, value in enumerate(moved):
            if type(value) is int and 0 <= (index := (value - _FIRST_ADDRESS) >> _SPACING_BITS) < len(self._by_address):
                storage = self._by_address[index]
                if (offset := value - storage.address) <= storage.meta.nbytes():
                    number, storage.known = self._number(storage), False
                    moved[position] = ((number + 1) << ADDRESS_BITS) + offset
                    pointees[number] = View(number, storage.dtype, 0, (0,), (1,))
        return moved, tuple(pointees.values())


def _bytes(values: torch.Tensor) -> bytes:
    with torch_api.no_modes():
        return values.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
