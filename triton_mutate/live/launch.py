"""One launch on real tensors, in the simulator's terms."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np
import torch

from triton_mutate.base.views import ITEM_SIZES, Argument, Descriptor, View
from triton_mutate.capture import torch_api
from triton_mutate.capture.arguments import describe, view_of
from triton_mutate.capture.saved_launch import CannotSave, SavedLaunch, capture_launch
from triton_mutate.capture.trace import Kernel
from triton_mutate.capture.triton_api.lowering import CompilerCache
from triton_mutate.ir.memory_effects import Use
from triton_mutate.live.view_bounds import Reach, ViewBounds
from triton_mutate.simulator.arguments import bind
from triton_mutate.simulator.checks.overflow import Overflow
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.kernel import Executable, load_executable
from triton_mutate.simulator.memory import ADDRESS_BITS, Allocation
from triton_mutate.simulator.observer import Observer

_FIRST_BUFFER = 16  # so that no real address, which a table of pointers may hold, looks like one of the simulator's


def bytes_of(storage: torch.UntypedStorage) -> np.ndarray:
    """A storage's own memory, until it is resized. `Tensor.numpy` would forbid that for good."""
    if not (size := storage.nbytes()):
        return np.empty(0, np.uint8)
    interface = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (storage.data_ptr(), False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=storage))


@dataclass(frozen=True, eq=False)
class LiveLaunch:
    kernel: Kernel
    executable: Executable
    grid: tuple[int, int, int]
    arguments: Sequence[Argument]
    memory: dict[int, np.ndarray]  # each buffer's bytes
    relocations: Sequence[tuple[int, int, int]]
    whole_storage: bool  # a view's bounds are those of its storage

    @property
    def name(self) -> str:
        return self.executable.module.name

    @property
    def identity(self) -> str:
        """The same for all that is compiled from one function, in any process."""
        return f"{_home(self.executable)}:{self.name}"

    def views(self) -> Iterator[tuple[int, str, View]]:
        """Each argument that is a tensor, with its position and its name."""
        for index, (name, argument) in enumerate(zip(self.executable.module.entry.names, self.arguments, strict=True)):
            if isinstance(argument, View | Descriptor):
                yield index, name, argument if isinstance(argument, View) else argument.base

    @cached_property
    def uses(self) -> dict[int, Use]:
        """How the kernel may use each buffer."""
        uses = dict.fromkeys(self.memory, self.executable.stray_uses)
        for index, _, view in self.views():
            uses[view.buffer] |= self.executable.parameter_uses[index]
        return uses

    @cached_property
    def written(self) -> set[int]:
        return {buffer for buffer, use in self.uses.items() if use not in (Use.NONE, Use.READ)}

    @property
    def is_repeatable(self) -> bool:
        """Whether running it twice is the same as running it once."""
        return not self.executable.stray_uses and all(use.is_repeatable for use in self.uses.values())

    def with_copies(self, buffers: Iterable[int]) -> "LiveLaunch":
        return replace(self, memory=self.memory | {buffer: self.memory[buffer].copy() for buffer in buffers})

    def as_it_begins(self, most_bytes: int) -> "LiveLaunch | None":
        """One that can be run after this has, to the same end. None if that takes copying more than `most_bytes`.

        What a kernel only reads stays as it is, and what it only writes has no bearing on what it does.
        """
        changing = [buffer for buffer, use in self.uses.items() if not use.is_repeatable]
        fits = sum(self.memory[buffer].size for buffer in changing) <= most_bytes
        return self.with_copies(changing) if fits else None

    def saved(self, compiler: CompilerCache) -> SavedLaunch:
        """With its memory as that is now. Raises `CannotSave`."""
        if self.relocations:
            raise CannotSave("the kernel may follow addresses that are stored in memory")
        if (origin := compiler.origins.get(self.kernel.key)) is None:
            raise CannotSave("the kernel was compiled by `triton.compile`, or in another process")
        return capture_launch(origin, self.kernel, compiler.target, self.grid, self.arguments, self.memory)

    def run(self, options: RunOptions) -> None:
        """Raises `KernelFault` or `CannotSimulate`."""
        storages = {buffer: Reach() for buffer in self.memory}
        for _, name, view in self.views():
            storages[view.buffer].views[name] = view
        allocations = {buffer + 1: _allocation(self.memory[buffer], reach) for buffer, reach in storages.items()}
        arguments, reaches = list(self.arguments), dict[int, Reach]()
        aliases: dict[View, int] = {}
        for index, name, view in self.views():
            buffer = view.buffer
            if storages[buffer].view is None and self._may_alias(index):
                # A view gets addresses of its own for the same allocation, so every pointer tells whose it is.
                buffer = aliases.setdefault(view, _FIRST_BUFFER + len(self.memory) + len(aliases))
                allocations[buffer + 1] = allocations[view.buffer + 1]
                arguments[index] = _moved(arguments[index], buffer)
            if (
                storages[view.buffer].view is None
                or view.offset
                or not storages[buffer].spans(self.memory[buffer].size)
            ):
                reaches.setdefault(buffer + 1, Reach()).views[name] = view
        bounds: list[Observer] = [ViewBounds(reaches, self.whole_storage)] if reaches and options.checks else []
        if options.checks and any(allocation.units >= 2**31 for allocation in allocations.values()):
            bounds.append(Overflow())
        options = replace(options, relocations=self.relocations, observers=[*bounds, *options.observers])
        self.executable.launch(self.grid, bind(self.executable, arguments), allocations, options)

    def _may_alias(self, index: int) -> bool:
        """Not if the kernel could tell: by computing with addresses, or by synchronizing through them."""
        kernel = self.executable
        if kernel.synchronizes and (Use.ATOMIC in kernel.parameter_uses[index] or kernel.polls):
            return False
        return not any(op.name in ("tt.ptr_to_int", "tt.int_to_ptr") for op in kernel.module.ops)


@lru_cache(maxsize=256)
def _home(kernel: Executable) -> str | None:
    return next((op.file for op in reversed(kernel.module.entry.blocks[-1].ops) if op.file), None)


def _moved(argument: Any, buffer: int) -> Argument:
    if isinstance(argument, Descriptor):
        return msgspec.structs.replace(argument, base=_moved(argument.base, buffer))
    return msgspec.structs.replace(argument, buffer=buffer)


def _allocation(data: np.ndarray, reach: Reach) -> Allocation:
    unit = math.gcd(data.size, *([ITEM_SIZES[view.dtype] for view in reach.views.values()] or [2]))
    is_plain = not reach.views or (reach.view is not None and not reach.view.offset)
    return Allocation(reach.name if is_plain else f"the storage of {reach.name}", data, unit, view=reach.view)


def prepare_launch(
    kernel: Kernel,
    grid: tuple[int, int, int],
    values: Sequence[Any],
    exposed: Iterable[torch.UntypedStorage],
    whole_storage: bool,
) -> tuple[LiveLaunch, list[torch.UntypedStorage]]:
    """The launch, and the storages that it may touch. `exposed` are those whose addresses a kernel may be given."""
    storages: dict[torch.UntypedStorage, int] = {}

    def number(storage: torch.UntypedStorage) -> int:
        return storages.setdefault(storage, _FIRST_BUFFER + len(storages))

    with torch_api.no_function_modes():
        arguments = [
            describe(value, lambda tensor: view_of(tensor, number(tensor.untyped_storage()))) for value in values
        ]
    executable = load_executable(kernel.ir)
    relocations = [
        (storage.data_ptr(), storage.nbytes(), (number(storage) + 1) << ADDRESS_BITS)
        for storage in (list(exposed) if executable.makes_pointers else ())
    ]
    memory = {buffer: bytes_of(storage) for storage, buffer in storages.items()}
    return LiveLaunch(kernel, executable, grid, arguments, memory, relocations, whole_storage), list(storages)
