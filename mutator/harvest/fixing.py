"""Turns a launch that was seen into a fixed one: what each buffer is for, and how to draw its values again."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from triton_mutate.base.views import ITEM_SIZES
from triton_mutate.capture.launch_call import LaunchCall, TensorArgument
from triton_mutate.capture.saved_launch import CannotSave
from triton_mutate.ir.dtypes import is_float
from triton_mutate.ir.memory_effects import Use
from triton_mutate.seeds.harvested.cases import view_of
from triton_mutate.seeds.harvested.folder import MOST_BUFFERS, Drawing, FixedLaunch, Role, SavedBuffer
from triton_mutate.seeds.harvested.values import fit_drawing, laid_out
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.observer import MemoryAccess, Observer

Fixed = tuple[FixedLaunch, dict[str, bytes]]  # with the values that it names
_REPEATED_ELEMENTS = 4099  # a prime, so that no row repeats another
_WHOLE_BYTES = 2**20  # of a table of integers in a launch that is only timed


class Roles(Observer):
    """Watches what a launch does to each of its buffers."""

    def __init__(self) -> None:
        self._written: dict[int, np.ndarray] = {}  # by the address of a buffer's bytes
        self._needs_values: set[int] = set()

    def before_access(self, access: MemoryAccess) -> None:
        allocation, address = access.allocation, _address(access.allocation.data)
        if access.frame.launch.uses.get(allocation) is Use.READ or address in self._needs_values:
            if access.use is not Use.READ:
                self._flags(allocation)
            return
        flags = self._flags(allocation) if access.use is not Use.READ or address in self._written else None
        if access.reads and (flags is None or not access.active.gather(flags).all()):
            self._needs_values.add(address)
        elif flags is not None and access.use is not Use.READ:
            access.active.scatter(flags, True)

    def _flags(self, allocation: Allocation) -> np.ndarray:
        known = self._written.get(address := _address(allocation.data))
        self._written[address] = allocation.new_flags(bool) if known is None else allocation.refined(known)
        return self._written[address]

    def of(self, content: np.ndarray) -> Role:
        if (flags := self._written.get(address := _address(content))) is None:
            return Role.INPUT
        return Role.OUTPUT if flags.all() and address not in self._needs_values else Role.UPDATED


def _address(content: np.ndarray) -> int:
    return content.__array_interface__["data"][0]


def fix_launch(call: LaunchCall, memory: Sequence[np.ndarray], roles: Sequence[Role], is_timed: bool) -> Fixed:
    """`memory` has the buffers' bytes before the launch. Of one that is only timed, few are kept."""
    if len(memory) > MOST_BUFFERS:
        raise CannotSave(f"it takes more than {MOST_BUFFERS} tensors")
    if all(role is Role.INPUT for role in roles):
        raise CannotSave("its launches write nothing")
    buffers, values = [], {}
    for number, (content, role) in enumerate(zip(memory, roles, strict=True)):
        tensors = {name: tensor for name, tensor in call.tensors() if tensor.buffer == number}
        buffer = _described(tensors, content.size, role)
        if role is not Role.OUTPUT:
            drawing, kept = _timed(buffer, content) if is_timed else (_drawing(buffer, tensors, content), content)
            name = hashlib.sha256(kept.data).hexdigest()[:16]
            values[name] = kept.tobytes()
            buffer = SavedBuffer(buffer.name, role, buffer.dtype, buffer.shape, buffer.order, name, drawing)
        buffers.append(buffer)
    return FixedLaunch(call, tuple(buffers)), values


def _described(tensors: Mapping[str, TensorArgument], nbytes: int, role: Role) -> SavedBuffer:
    """As the first tensor that fills it, or else as one row."""
    for name, tensor in tensors.items():
        order = tuple(sorted(range(len(tensor.shape)), key=lambda axis: -tensor.strides[axis]))
        for candidate in ((), order):
            buffer = SavedBuffer(name, role, tensor.dtype, tensor.shape, candidate)
            strides = zip(tensor.shape, tensor.strides, view_of(buffer, 0).strides, strict=True)
            if buffer.nbytes == nbytes and tensor.shape and all(size == 1 or a == b for size, a, b in strides):
                return buffer
    name, tensor = next(iter(tensors.items()))
    if nbytes % ITEM_SIZES[tensor.dtype]:
        raise CannotSave(f"the storage of `{name}` does not hold a whole number of elements")
    return SavedBuffer(name, role, tensor.dtype, (nbytes // ITEM_SIZES[tensor.dtype],))


def _drawing(buffer: SavedBuffer, tensors: Mapping[str, TensorArgument], content: np.ndarray) -> Drawing:
    if not content.size or any(tensor.dtype != buffer.dtype or tensor.seen_as for tensor in tensors.values()):
        return Drawing.KEPT
    if buffer.role is Role.UPDATED and not content.any():  # the kernel may rely on those zeros
        return Drawing.KEPT
    return fit_drawing(laid_out(content.view(buffer.dtype), buffer))


def _timed(buffer: SavedBuffer, content: np.ndarray) -> tuple[Drawing, np.ndarray]:
    first = content[: _REPEATED_ELEMENTS * ITEM_SIZES[buffer.dtype]]
    if first.size == content.size or (content.size <= _WHOLE_BYTES and not is_float(np.dtype(buffer.dtype))):
        return Drawing.KEPT, content
    if not is_float(np.dtype(buffer.dtype)) and fit_drawing(first.view(buffer.dtype)) is not Drawing.SHUFFLED:
        raise CannotSave(f"`{buffer.name}` is a table of more than {_WHOLE_BYTES >> 20} MiB")
    return Drawing.REPEATED, first
